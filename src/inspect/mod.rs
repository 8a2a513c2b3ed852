//! Seeing the loop: what keeps it running, how busy it is, and who blocked it.
//!
//! Every handle and callback remembers the line that made it, so each answer names a line of yours.
//!
//! | Question | Answer |
//! |---|---|
//! | Why is it still running? | [`handles`]; in a test, [`run_within`] |
//! | How busy is it? | [`load`] |
//! | How much are its clients making it hold? | `memory` |
//! | Who blocked it? | A warning in the log, past [`SLOW_CALLBACK`] |
//! | Who is blocking it now? | [`watchdog`] |
//! | What happened, in what order? | The `trace` feature, and `TIDEWHEEL_TRACE=out.html` or `out.json` |
//!
//! ```
//! # use std::time::Duration;
//! # tidewheel::run(|| {
//! let timer = tidewheel::set_timeout(Duration::from_secs(60), || {});
//! println!("{}", tidewheel::inspect::handles());
//! # timer.cancel();
//! # Ok(()) }).unwrap();
//! ```

mod handles;
pub(crate) mod inspector;
mod load;
mod stopwatch;
#[cfg(feature = "trace")]
pub(crate) mod trace;
mod watchdog;

#[cfg(feature = "net")]
pub use crate::stream::budget::memory;
#[cfg(feature = "sim")]
pub(crate) use handles::Unfinished;
pub use handles::{Handle, Handles, handles, run_within};
pub use load::{Callbacks, Load, load};
pub use stopwatch::{SLOW_CALLBACK, set_slow_callback_limit};
pub use watchdog::watchdog;
