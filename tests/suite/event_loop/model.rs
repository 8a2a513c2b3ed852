//! Random programs whose callbacks, and whose drops, queue, cancel, refresh and unref others.
//! A plain model beside the loop says what must run next, and whether the loop must be alive.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use tidewheel::{Immediate, Timer, next_tick, now, set_immediate, set_interval, set_timeout};

use crate::support::{OnDrop, TestLoop, seeded};

/// What a handle is told.
#[derive(Clone, Copy, Debug)]
enum Change {
    Cancel,
    Refresh,
    Referenced(bool),
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Tick,
    /// Boxing it gives it another type and line, which starts a new batch.
    Immediate {
        boxed: bool,
    },
    Timer {
        delay: Duration,
        repeats: bool,
    },
    /// Each with how many handles to count back from the newest.
    ChangeImmediate(usize, Change),
    ChangeTimer(usize, Change),
}

fn action() -> impl Strategy<Value = Action> {
    let change = prop::sample::select(vec![
        Change::Cancel,
        Change::Refresh,
        Change::Referenced(false),
        Change::Referenced(true),
    ]);
    let unit = prop::sample::select(vec![1, 400, 1000, 30_000, 5_000_000]);
    prop_oneof![
        Just(Action::Tick),
        any::<bool>().prop_map(|boxed| Action::Immediate { boxed }),
        (0..5_u64, unit, prop::bool::weighted(0.15)).prop_map(|(count, unit, repeats)| {
            Action::Timer {
                delay: Duration::from_micros(count * unit),
                repeats: repeats && count > 0,
            }
        }),
        (1..8_usize, change.clone()).prop_map(|(back, it)| Action::ChangeImmediate(back, it)),
        (1..8_usize, change).prop_map(|(back, it)| Action::ChangeTimer(back, it)),
    ]
}

struct Due {
    at: Instant,
    delay: Duration,
    repeats: bool,
    referenced: bool,
}

#[derive(Default)]
struct Model {
    /// What each callback does, in the order that they run.
    script: RefCell<VecDeque<Vec<Action>>>,
    undropped: Cell<usize>,
    ticks_queued: Cell<usize>,
    ticks_run: Cell<usize>,
    immediates: RefCell<Vec<Immediate>>,
    /// The immediates that wait, and whether each is referenced.
    queued: RefCell<BTreeMap<usize, bool>>,
    timers: RefCell<Vec<Timer>>,
    due: RefCell<BTreeMap<usize, Due>>,
}

impl Model {
    /// A callback that checks its place and then acts. Every third acts again when it is dropped.
    fn callback<F: Fn(&Self)>(self: &Rc<Self>, check: F) -> impl Fn() + use<F> {
        self.undropped.update(|count| count + 1);
        let (model, owner) = (Rc::clone(self), Rc::clone(self));
        let on_drop = OnDrop(move || {
            owner.undropped.update(|count| count - 1);
            if owner.script.borrow().len() % 3 == 0 && !std::thread::panicking() {
                owner.act();
            }
        });
        move || {
            let _ = &on_drop;
            check(&model);
            model.act();
        }
    }

    fn act(self: &Rc<Self>) {
        let actions = self.script.borrow_mut().pop_front();
        for action in actions.into_iter().flatten() {
            match action {
                Action::Tick => {
                    let number = self.ticks_queued.replace(self.ticks_queued.get() + 1);
                    next_tick(self.callback(move |model| {
                        assert_eq!(model.ticks_run.replace(number + 1), number);
                    }));
                }
                Action::Immediate { boxed } => self.add_immediate(boxed),
                Action::Timer { delay, repeats } => self.add_timer(delay, repeats),
                Action::ChangeImmediate(back, change) => _ = self.change_immediate(back, change),
                Action::ChangeTimer(back, change) => _ = self.change_timer(back, change),
            }
        }
    }

    fn add_immediate(self: &Rc<Self>, boxed: bool) {
        let id = self.immediates.borrow().len();
        let run = self.callback(move |model| {
            assert_eq!(model.queued.borrow_mut().pop_first().map(|(first, _)| first), Some(id));
        });
        let handle = if boxed { set_immediate(Box::new(run)) } else { set_immediate(run) };
        self.immediates.borrow_mut().push(handle);
        self.queued.borrow_mut().insert(id, true);
    }

    fn change_immediate(&self, back: usize, change: Change) -> Option<()> {
        let id = self.immediates.borrow().len().checked_sub(back)?;
        let handle = self.immediates.borrow()[id];
        if let Change::Referenced(referenced) = change {
            let _ = if referenced { handle.reref() } else { handle.unref() };
            *self.queued.borrow_mut().get_mut(&id)? = referenced;
        } else {
            self.queued.borrow_mut().remove(&id);
            handle.cancel();
        }
        Some(())
    }

    fn add_timer(self: &Rc<Self>, delay: Duration, repeats: bool) {
        let id = self.timers.borrow().len();
        let run = self.callback(move |model| model.check_timer(id));
        let handle =
            if repeats { set_interval(delay, move |_| run()) } else { set_timeout(delay, run) };
        self.timers.borrow_mut().push(handle);
        let due = Due { at: now() + delay, delay, repeats, referenced: true };
        self.due.borrow_mut().insert(id, due);
    }

    fn check_timer(&self, id: usize) {
        let mut due = self.due.borrow_mut();
        assert_eq!(due.iter().map(|(other, due)| (due.at, *other)).min(), Some((now(), id)));
        let own = due.remove(&id).unwrap();
        if own.repeats && !self.script.borrow().is_empty() {
            due.insert(id, Due { at: own.at + own.delay, ..own });
        } else {
            self.timers.borrow()[id].cancel();
        }
    }

    fn change_timer(&self, back: usize, change: Change) -> Option<()> {
        let id = self.timers.borrow().len().checked_sub(back)?;
        let handle = self.timers.borrow()[id];
        match change {
            Change::Cancel => {
                self.due.borrow_mut().remove(&id);
                handle.cancel();
            }
            Change::Refresh => {
                handle.refresh();
                let mut all = self.due.borrow_mut();
                let due = all.get_mut(&id)?;
                due.at = now() + due.delay;
            }
            Change::Referenced(referenced) => {
                let _ = if referenced { handle.reref() } else { handle.unref() };
                self.due.borrow_mut().get_mut(&id)?.referenced = referenced;
            }
        }
        Some(())
    }

    fn is_alive(&self) -> bool {
        self.queued.borrow().values().any(|referenced| *referenced)
            || self.due.borrow().values().any(|due| due.referenced)
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn callbacks_follow_the_model(
        script in prop::collection::vec_deque(prop::collection::vec(action(), 2..6), 100),
        turns in prop_oneof![Just(3), Just(usize::MAX)],
    ) {
        let event_loop = TestLoop::new();
        let model = Rc::new(Model { script: RefCell::new(script), ..Model::default() });
        event_loop.enter(|| (0..3).for_each(|_| model.act()));
        for _ in 0..turns {
            let alive = event_loop.turn(None).unwrap();
            prop_assert_eq!(alive, model.is_alive());
            prop_assert_eq!(model.ticks_run.get(), model.ticks_queued.get());
            if !alive {
                break;
            }
        }
        drop(event_loop);
        prop_assert_eq!(model.undropped.get(), 0);
    }
}
