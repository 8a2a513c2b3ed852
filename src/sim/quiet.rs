//! Keeping quiet while a failure is run again and again, since it has been heard once already,
//! and while a killed program is cleared away, since that cannot complain of what it left undone.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

use crate::on_drop::OnDrop;

thread_local! {
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_quiet() -> bool {
    IS_QUIET.get()
}

/// Runs `work` without printing this thread's panics, or the loop's reports.
pub(super) fn quietly<R>(work: impl FnOnce() -> R) -> R {
    // The hook belongs to the process, and other tests may be running, so it is wrapped for good.
    static WRAP_THE_HOOK: Once = Once::new();
    WRAP_THE_HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| _ = (!is_quiet()).then(|| print(panic))));
    });
    let _quiet = keep_quiet();
    work()
}

/// Holds back the loop's reports until the result is dropped.
pub(super) fn keep_quiet() -> impl Drop {
    let before = IS_QUIET.replace(true);
    OnDrop(move || IS_QUIET.set(before))
}
