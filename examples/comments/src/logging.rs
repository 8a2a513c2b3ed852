//! The log, on standard error. A line that was written for a request has that request's number.

use std::io::Write;

use tidewheel::ContextKey;
use tidewheel::http::{Request, Response};

/// The loop carries it to each task and callback that a request starts, so nothing passes it along.
pub(crate) static REQUEST_NUMBER: ContextKey<u64> = ContextKey::new();

/// Installs the logger, which `RUST_LOG` adjusts.
pub fn init() {
    let filter = env_logger::Env::default().default_filter_or("info");
    env_logger::Builder::from_env(filter)
        .format(|line, record| {
            write!(line, "{:.3} {} ", jiff::Timestamp::now(), record.level())?;
            if let Some(number) = REQUEST_NUMBER.get() {
                write!(line, "#{number} ")?;
            }
            writeln!(line, "{}", record.args())
        })
        .init();
}

/// Logs a request once it is over, if `RUST_LOG` has `access=debug`.
pub(crate) fn log_access(req: &Request, res: &Response) {
    if !log::log_enabled!(target: "access", log::Level::Debug) {
        return;
    }
    let asked = format!("{} {}", req.method(), req.target().escape_debug());
    res.on_finish(move |it| {
        let cut = it.error.as_ref().map_or(String::new(), |cause| format!(", cut off: {cause}"));
        let (status, bytes, time) = (it.status, it.body_bytes, it.duration);
        log::debug!(target: "access", "{asked} {status}, {bytes} bytes in {time:.1?}{cut}");
    });
}
