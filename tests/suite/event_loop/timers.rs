use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use proptest::prelude::*;
use tidewheel::{
    Timer, now, set_immediate, set_interval, set_rearmable_timeout, set_timeout, set_timeout_at,
    set_timeout_at_date,
};

use crate::support::{Record, Slot, TestLoop, ms, secs, seeded};

#[test]
fn chained_timers_are_never_early_while_the_loop_spins() {
    fn chain(record: Record) {
        let set_at = Instant::now();
        set_timeout(ms(2), move || {
            record.push(if set_at.elapsed() < ms(2) { "early" } else { "fine" });
            if record.len() < 100 {
                chain(record);
            }
        });
    }
    fn spin(record: Record) {
        if record.len() < 100 {
            set_immediate(move || spin(record));
        }
    }
    let record = Record::default();
    tidewheel::run(|| {
        chain(record.clone());
        spin(record.clone());
        Ok(())
    })
    .unwrap();
    assert_eq!(record.count("fine"), 100);
}

#[test]
fn an_interval_keeps_its_grid_and_skips_what_a_stall_missed() {
    let (event_loop, start, ticks) =
        (Rc::new(TestLoop::new()), now(), Rc::new(RefCell::new(Vec::new())));
    let (seen, clock) = (Rc::clone(&ticks), Rc::downgrade(&event_loop));
    set_interval(ms(10), move |timer| {
        seen.borrow_mut().push((now() - start).as_millis());
        match seen.borrow().len() {
            100 => clock.upgrade().unwrap().advance(ms(35)),
            300 => timer.cancel(),
            _ => clock.upgrade().unwrap().advance(ms(3)),
        }
    });
    event_loop.run().unwrap();
    assert_eq!(
        *ticks.borrow(),
        (1..=100).chain(104..=303).map(|tick| tick * 10).collect::<Vec<_>>()
    );
}

#[test]
fn overdue_timers_fire_by_deadline() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    for delay in [110, 15, 10] {
        set_timeout(ms(delay), record.note(delay));
    }
    event_loop.advance(secs(1));
    event_loop.step();
    assert_eq!(record.all(), ["10", "15", "110"]);
}

#[test]
fn a_due_timer_can_be_cancelled_or_refreshed_by_an_earlier_one() {
    let (event_loop, record, start) = (TestLoop::new(), Record::default(), now());
    let (cancelled, refreshed) = (
        set_timeout(ms(2), record.note("cancelled")),
        set_timeout(ms(3), record.note("refreshed")),
    );
    set_timeout(ms(1), move || {
        cancelled.cancel();
        refreshed.refresh();
    });
    event_loop.advance(ms(10));
    event_loop.run().unwrap();
    assert_eq!((record.all(), now() - start), (vec!["refreshed".to_owned()], ms(13)));

    cancelled.refresh();
    refreshed.refresh();
    assert!(!event_loop.step(), "refreshing a finished timeout revived it");
}

#[test]
fn instants_and_dates_fire_in_order_with_timeouts() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    set_timeout(secs(7200), record.note("two hours"));
    set_timeout_at_date(SystemTime::now() + secs(3600), record.note("date"));
    set_timeout_at_date(SystemTime::now() + secs(60), record.note("cancelled")).cancel();
    set_timeout_at(now() + secs(1800), record.note("instant")).refresh();
    set_timeout_at(now() - ms(1), record.note("past instant"));
    set_timeout_at_date(SystemTime::UNIX_EPOCH - secs(1), record.note("past date"));
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["past date", "past instant", "instant", "date", "two hours"]);
}

#[test]
fn a_date_is_not_early_and_is_looked_at_every_second() {
    let (event_loop, fired) = (tidewheel::EventLoop::new().unwrap(), Slot::new());
    let (date, fill) = (SystemTime::now() + ms(20), fired.filler());
    set_timeout_at_date(date, move || fill(SystemTime::now()));
    event_loop.run().unwrap();
    assert!(fired.take() >= date);

    set_timeout_at_date(date + secs(86_400), || {});
    assert!(event_loop.turn(None).unwrap(), "this returns only because the sleep is cut short");
}

#[test]
fn any_duration_is_legal() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    set_timeout(Duration::MAX, record.note("never")).unref().refresh();
    set_interval(Duration::MAX, |_| unreachable!()).unref();
    set_timeout(secs(86_400 * 365 * 500), record.note("five centuries"));
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["five centuries"]);
}

#[test]
fn the_virtual_clock_jumps_to_a_live_timer_and_no_further_than_the_wait() {
    let (event_loop, start) = (TestLoop::new(), now());
    let cancelled = set_timeout(secs(10), || {});
    set_timeout(ms(10_001), || {});
    cancelled.cancel();
    event_loop.step();
    assert_eq!(now(), start);
    event_loop.turn(Some(secs(3))).unwrap();
    assert_eq!(now() - start, secs(3));
    event_loop.turn(None).unwrap();
    assert_eq!(now() - start, ms(10_001));
}

#[derive(Clone, Debug)]
enum Step {
    Set(u64),
    Cancel(prop::sample::Index),
    Refresh(prop::sample::Index),
    Advance(u64),
    SleepUntilNext,
}

fn step() -> impl Strategy<Value = Step> {
    // Every order of magnitude, and often on or beside a bucket's edge.
    let span = || {
        prop_oneof![
            (0..52_u32, any::<u64>()).prop_map(|(bits, noise)| noise % (1 << bits)),
            (0..52_u32, 0..3_u64).prop_map(|(bits, off)| (1 << bits) + off - 1)
        ]
    };
    prop_oneof![
        5 => span().prop_map(Step::Set),
        1 => any::<prop::sample::Index>().prop_map(Step::Cancel),
        2 => any::<prop::sample::Index>().prop_map(Step::Refresh),
        2 => span().prop_map(Step::Advance),
        1 => Just(Step::SleepUntilNext),
    ]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_wheel_behaves_as_a_sorted_list(steps in prop::collection::vec(step(), 1..150)) {
        let (event_loop, fired, start) = (TestLoop::new(), Record::default(), now());
        let mut timers: Vec<(Timer, u64)> = Vec::new();
        let mut waiting: Vec<(u64, usize)> = Vec::new();
        let (mut expected, mut time) = (Vec::new(), 0);
        for step in steps {
            match step {
                Step::Set(delay) => {
                    waiting.push((time + delay, timers.len()));
                    timers.push((set_timeout(Duration::from_nanos(delay), fired.note(timers.len())), delay));
                    continue;
                }
                Step::Cancel(_) | Step::Refresh(_) if timers.is_empty() => {}
                Step::Cancel(pick) => {
                    pick.get(&timers).0.cancel();
                    waiting.retain(|(_, id)| *id != pick.index(timers.len()));
                }
                Step::Refresh(pick) => {
                    let (timer, delay) = pick.get(&timers);
                    timer.refresh();
                    waiting.iter_mut().filter(|(_, id)| *id == pick.index(timers.len())).for_each(|entry| entry.0 = time + delay);
                }
                Step::Advance(span) => {
                    event_loop.advance(Duration::from_nanos(span));
                    time += span;
                }
                Step::SleepUntilNext => {
                    time = waiting.iter().map(|(deadline, _)| *deadline).filter(|deadline| *deadline > time).min().unwrap_or(time);
                    event_loop.turn(None).unwrap();
                }
            }
            event_loop.step();
            waiting.sort_unstable();
            expected.extend(waiting.extract_if(.., |(deadline, _)| *deadline <= time).map(|(_, id)| id.to_string()));
            prop_assert_eq!(now() - start, Duration::from_nanos(time));
            prop_assert_eq!(&fired.all(), &expected);
        }
    }
}

#[test]
fn a_past_instant_goes_before_the_timer_that_the_virtual_clock_jumped_to() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let start = now();
    set_timeout(ms(10), record.note("10"));
    let mut past = Some(record.note("5"));
    tidewheel::on_check(move |hook| {
        assert_eq!(now() - start, ms(10));
        set_timeout_at(start + ms(5), past.take().unwrap());
        hook.cancel();
    });
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["5", "10"]);
}

#[test]
fn a_timer_cancelled_just_before_its_time_does_not_wake_the_loop() {
    let (event_loop, start) = (TestLoop::new(), now());
    let _keeps_the_loop_alive = tidewheel::promise::<()>();
    let second = set_timeout(ms(10) + Duration::from_micros(1), || unreachable!());
    set_timeout(ms(10), move || second.cancel());
    for _ in 0..3 {
        event_loop.turn(Some(ms(20))).unwrap();
    }
    assert_eq!(now() - start, ms(10));
}

#[test]
fn the_virtual_clock_does_not_chase_a_date_beyond_its_reach() {
    let (event_loop, start) = (TestLoop::new(), now());
    let nearly_never = Duration::from_nanos(u64::MAX) - secs(86_400);
    set_timeout_at_date(SystemTime::UNIX_EPOCH + nearly_never, || unreachable!());
    assert!(event_loop.turn(Some(ms(1))).unwrap());
    assert_eq!(now(), start);
}

#[test]
fn a_rearmable_timeout_debounces_each_burst_and_holds_the_loop_only_while_it_counts() {
    let (event_loop, record, start) = (TestLoop::new(), Record::default(), now());
    let seen = record.clone();
    let timer = set_rearmable_timeout(ms(10), move |_| seen.push((now() - start).as_millis()));
    for burst in [0, 100, 200] {
        for offset in [0, 4, 8] {
            set_timeout(ms(burst + offset), move || timer.refresh());
        }
    }
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["18", "118", "218"]);

    timer.unref().refresh();
    assert!(!event_loop.step());
    timer.reref();
    event_loop.run().unwrap();
    timer.cancel();
    timer.refresh();
    assert!(record.len() == 4 && !event_loop.step() && tidewheel::inspect::handles().is_empty());
}

#[test]
fn a_rearmable_timeout_can_rearm_itself_and_runs_once_a_turn_if_its_delay_is_zero() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let fired = record.note("fired");
    set_rearmable_timeout(Duration::ZERO, move |timer| (fired(), timer.refresh()).0);
    for turns in 1..=3 {
        assert!(event_loop.step() && record.len() == turns);
    }
}

#[test]
fn one_turn_runs_the_timer_that_it_slept_for() {
    for builder in
        [tidewheel::EventLoop::builder(), tidewheel::EventLoop::builder().virtual_clock()]
    {
        let (event_loop, record) = (builder.build().unwrap(), Record::default());
        set_timeout(ms(5), record.note("fired"));
        assert!(!event_loop.turn(None).unwrap() && record.has("fired"));
    }
}
