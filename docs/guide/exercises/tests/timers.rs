use std::time::{Duration, Instant};

use exercises::timers::Timers;

fn clock() -> impl Fn(u64) -> Instant {
    let start = Instant::now();
    move |second| start + Duration::from_secs(second)
}

fn due<T>(timers: &mut Timers<T>, now: Instant) -> Vec<T> {
    std::iter::from_fn(|| timers.pop_due(now)).take(100).collect()
}

#[test]
fn part_1_overdue_timers_keep_their_order() {
    let (at, mut timers) = (clock(), Timers::default());
    timers.set(at(30), "time out at 30");
    timers.set(at(5), "answer at 5");
    let fired = due(&mut timers, at(33));
    assert!(
        fired == ["answer at 5", "time out at 30"],
        "The loop stalled until second 33, and then the timers fired as {fired:?}.\nA request \
         whose answer was due first must not time out. `pop_due` has to take the earliest deadline."
    );
}

#[test]
fn part_2_equal_deadlines_fire_in_the_order_they_were_set() {
    let (at, mut timers) = (clock(), Timers::default());
    for number in 0..8 {
        timers.set(at(1), number);
    }
    assert_eq!(due(&mut timers, at(0)), [], "A timer must never fire early.");
    assert_eq!(
        due(&mut timers, at(1)),
        [0, 1, 2, 3, 4, 5, 6, 7],
        "\nEight timers had the same deadline, which is now. The deadline alone can neither tell \
         them apart nor order them, but a counter can."
    );
}

#[test]
fn part_3_a_cancelled_timer_neither_fires_nor_wakes_the_loop() {
    let (at, mut timers) = (clock(), Timers::default());
    let time_limit = timers.set(at(5), "close Ann's connection");
    timers.set(at(9), "something else");
    let cancelled = timers.cancel(time_limit);
    let next_deadline = timers.next_deadline();
    let fired = due(&mut timers, at(5));
    assert!(
        fired.is_empty(),
        "Ann answered in time and her time limit was cancelled, but this fired: {fired:?}.\n\
         `set` has to return an id by which `cancel` can find the timer."
    );
    assert_eq!(cancelled, Some("close Ann's connection"), "`cancel` returns the callback.");
    assert_eq!(next_deadline, Some(at(9)), "The loop would wake for a cancelled timer.");
}

#[test]
fn part_4_an_old_id_cancels_nothing() {
    let (at, mut timers) = (clock(), Timers::default());
    let old = timers.set(at(1), "old");
    assert_eq!(due(&mut timers, at(1)), ["old"], "The timer was due.");
    timers.set(at(1), "new");
    assert_eq!(
        timers.cancel(old),
        None,
        "\nThe id of a timer that had fired cancelled another timer. An id must never be used \
         twice, so neither a position in a list nor the list's length will do."
    );
}

#[test]
fn part_5_cancelling_leaves_the_others_in_order() {
    let (at, mut timers) = (clock(), Timers::default());
    let ids: Vec<_> = (0..5).map(|number| timers.set(at(1), number)).collect();
    assert_eq!(timers.cancel(ids[1]), Some(1), "\nAn id has to tell equal deadlines apart.");
    assert_eq!(
        due(&mut timers, at(1)),
        [0, 2, 3, 4],
        "\nFive timers had the same deadline, and one was cancelled. The rest keep their order."
    );
}
