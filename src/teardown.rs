//! Ending a loop: dropping every callback, unrun, and every handle's object.
//!
//! Those drops are user code. They may use the loop, even to add callbacks, so the loop stays current
//! until a round finds nothing more. They may also panic, so each is contained by itself.

use std::io;
use std::iter::from_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::EventLoop;
use crate::error::panic_message;
use crate::event_loop::state::{State, Work};

impl EventLoop {
    /// An error gives the first panic, if there was one.
    pub(crate) fn tear_down(&self) -> io::Result<()> {
        let Work { ticks, microtasks, immediates, timers, watchers, jobs, locals, .. } =
            &self.state.work;
        let mut dropper = Dropper { dropped_any: true, first_panic: None };
        while std::mem::take(&mut dropper.dropped_any) {
            jobs.borrow_mut().append(self.state.inbox.close());
            dropper.drop_each(watchers.take().table.into_values());
            dropper.drop_each(timers.take().wheel.into_values());
            for queue in [jobs, immediates, ticks, microtasks] {
                dropper.drop_each(from_fn(|| queue.borrow_mut().pop()));
            }
            // The others may still have needed these, so they go last.
            if !dropper.dropped_any {
                dropper.drop_each(locals.take());
            }
        }
        dropper.first_panic.map_or(Ok(()), |panic| {
            Err(io::Error::other(format!("a drop panicked as the loop ended: {panic}")))
        })
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        let outcome = self.tear_down();
        State::set_current(None);
        if let Err(error) = outcome
            && !std::thread::panicking()
        {
            std::panic::resume_unwind(Box::new(error.to_string()));
        }
    }
}

struct Dropper {
    dropped_any: bool,
    first_panic: Option<String>,
}

impl Dropper {
    fn drop_each(&mut self, values: impl IntoIterator) {
        for value in values {
            self.dropped_any = true;
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| drop(value))) {
                self.first_panic.get_or_insert(panic_message(panic));
            }
        }
    }
}
