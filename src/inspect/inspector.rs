//! The loop's observer, which passes each event on to the parts of `inspect` that want it.
//!
//! The load figures and the stopwatch are always on, and cost a few additions for each callback. The
//! trace and the watchdog need every detail, and the loop reports those only while one of them is on.

use std::any::Any;
use std::cell::RefCell;
use std::io;
use std::time::Instant;

use super::load::Meter;
use super::stopwatch::Stopwatch;
#[cfg(feature = "trace")]
use super::trace::{Tracer, file::Track};
use super::watchdog::Watchdog;
use crate::Origin;
use crate::event_loop::observer::{Call, Detail, Event, Observer};
use crate::event_loop::state::State;

#[derive(Default)]
pub(crate) struct Inspector {
    pub(super) meter: Meter,
    pub(super) stopwatch: Stopwatch,
    pub(super) watchdog: RefCell<Option<Watchdog>>,
    #[cfg(feature = "trace")]
    tracer: Option<RefCell<Tracer>>,
}

impl Inspector {
    pub fn from_environment() -> io::Result<Self> {
        cfg_select! {
            feature = "trace" => Ok(Self::on_track(Track::open()?.map(std::rc::Rc::new))),
            _ => Ok(Self::default()),
        }
    }

    #[cfg(feature = "trace")]
    pub fn on_track(track: Option<std::rc::Rc<Track>>) -> Self {
        Self { tracer: track.map(Tracer::new).map(RefCell::new), ..Self::default() }
    }

    #[inline]
    pub fn count(&self, call: Call) {
        self.meter.count(call);
    }

    pub fn wants_details(&self) -> bool {
        #[cfg(feature = "trace")]
        return self.tracer.is_some();
        #[cfg(not(feature = "trace"))]
        false
    }

    pub(super) fn of(state: &State) -> &Self {
        let observer: &dyn Any = &*state.observer;
        #[cfg(feature = "sim")]
        if let Some(witness) = observer.downcast_ref::<crate::sim::host::Witness>() {
            return &witness.inspector;
        }
        observer.downcast_ref().expect("every loop is built with one")
    }
}

impl Observer for Inspector {
    fn on_call(&self, call: Call, origin: Origin) {
        self.count(call);
        self.stopwatch.begin_call(origin);
    }

    fn on_event(&self, event: Event) {
        match event {
            Event::Entered => {
                let now = Instant::now();
                self.meter.work_began(now);
                self.stopwatch.start(now);
            }
            Event::Left => self.on_event(Event::PollBegan(Instant::now())),
            Event::PollBegan(now) => {
                self.meter.work_ended(now);
                self.stopwatch.stop(now);
            }
            Event::PollEnded(at, slept) => {
                self.meter.poll_ended(at, slept);
                self.stopwatch.start(at);
            }
            Event::Resumed(origin) => self.stopwatch.begin_call(origin),
        }
    }

    fn on_detail(&self, &detail: &Detail) {
        self.watchdog.borrow().as_ref().inspect(|watchdog| watchdog.record(detail));
        #[cfg(feature = "trace")]
        self.tracer.as_ref().inspect(|tracer| super::trace::record(tracer, detail));
    }
}
