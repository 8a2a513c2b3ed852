use std::time::Duration;

use tidewheel::inspect::{self, Callbacks};
use tidewheel::{EventLoop, next_tick, on_prepare, queue_microtask, set_immediate, set_timeout};

use crate::support::{TestLoop, ms};

#[test]
fn callbacks_are_counted_by_phase() {
    let event_loop = TestLoop::new();
    for _ in 0..3 {
        set_timeout(Duration::ZERO, || next_tick(|| queue_microtask(|| {})));
    }
    set_immediate(|| _ = set_immediate(|| next_tick(|| {})));
    on_prepare(|hook| hook.cancel());
    event_loop.remote().execute(|| {}).unwrap();
    event_loop.run().unwrap();

    let load = inspect::load();
    let (timers, pending, prepare, poll, check, close) = (3, 0, 1, 1, 2, 1);
    let expected =
        Callbacks { timers, pending, prepare, poll, check, close, ticks: 4, microtasks: 3 };
    assert_eq!((load.callbacks(), load.turns), (expected, 2));
    assert!(load.to_string().contains("timers 3, pending 0, prepare 1, poll 1, check 2"), "{load}");

    set_immediate(|| {});
    event_loop.run().unwrap();
    let later = inspect::load().since(&load);
    assert_eq!((later.callbacks(), later.turns), (Callbacks { check: 1, ..Default::default() }, 1));
}

#[test]
fn work_is_busy_time_and_lag_and_waiting_is_idle_time() {
    let event_loop = EventLoop::new().unwrap();
    let _alive = tidewheel::promise::<()>();
    let began = std::time::Instant::now();
    set_timeout(Duration::ZERO, || std::thread::sleep(ms(20)));
    for _ in 0..200 {
        event_loop.turn(Some(Duration::ZERO)).unwrap();
    }
    event_loop.turn(Some(ms(20))).unwrap();

    let load = inspect::load();
    assert!(load.busy >= ms(20) && load.idle >= ms(20), "{load}");
    assert!(load.busy + load.idle <= began.elapsed());
    assert_eq!(load.utilisation(), load.busy.div_duration_f64(load.busy + load.idle));
    assert!(load.lag(100.0) >= ms(20) && load.lag(100.0) <= load.busy * 9 / 8, "{load}");
    assert!(load.lag(50.0) < load.lag(100.0), "{load}");
}

#[test]
fn a_new_loop_starts_from_nothing() {
    tidewheel::run(|| {
        set_immediate(|| {});
        Ok(())
    })
    .unwrap();
    let _event_loop = TestLoop::new();
    let load = inspect::load();
    assert_eq!((load.turns, load.callbacks()), (0, Callbacks::default()));
    assert_eq!((load.utilisation(), load.lag(99.0)), (0.0, Duration::ZERO));
}
