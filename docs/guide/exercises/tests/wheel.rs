use std::cell::Cell;

use exercises::wheel::{Timer, Wheel, place};

struct Counted<'a> {
    number: u64,
    deadline: u64,
    looks: &'a Cell<u64>,
}

impl Timer for Counted<'_> {
    fn deadline(&self) -> u64 {
        self.looks.set(self.looks.get() + 1);
        self.deadline
    }
}

#[test]
fn part_1_waiting_timers_cost_next_to_nothing() {
    let (looks, mut wheel) = (Cell::new(0), Wheel::starting_at(0));
    for number in 1..=1000 {
        wheel.insert(Counted { number, deadline: number, looks: &looks });
    }
    let fired: usize = (0..1000).map(|_| wheel.step().len()).sum();
    let looks = looks.get();
    assert!(
        looks <= 10_000,
        "To fire 1,000 timers, the wheel looked at a deadline {looks} times.\nIt needs about one \
         look for each digit of a deadline. `step` should leave a slot alone until the time reaches it."
    );
    assert_eq!(fired, 1000, "Some timers never fired. Part 3 says which.");
}

#[test]
fn part_2_a_timer_goes_to_the_highest_digit_that_differs() {
    let cases = [
        (247, 249, (0, 9)),
        (247, 283, (1, 8)),
        (247, 512, (2, 5)),
        (299, 300, (2, 3)),
        (280, 280, (0, 0)),
        (283, 283, (0, 3)),
        (7, u64::MAX, (19, 1)),
    ];
    for (now, deadline, (level, slot)) in cases {
        assert_eq!(
            place(now, deadline),
            (level, slot),
            "\nAt time {now}, a timer for {deadline} belongs in level {level}, slot {slot}. Compare \
             the digits from the highest down. How far apart the two times are does not matter."
        );
    }
}

#[test]
fn part_3_every_timer_fires_exactly_on_time_and_in_order() {
    let (looks, mut wheel) = (Cell::new(0), Wheel::starting_at(247));
    let mut waiting = Vec::new();
    for number in 0..3000 {
        if number < 1500 {
            let deadline = wheel.now() + 1 + number * number % 1499;
            wheel.insert(Counted { number, deadline, looks: &looks });
            waiting.push((deadline, number));
        }
        let fired: Vec<_> = wheel.step().iter().map(|it| (it.deadline, it.number)).collect();
        let now = wheel.now();
        let due: Vec<_> = waiting.extract_if(.., |timer| timer.0 == now).collect();
        assert_eq!(
            fired, due,
            "\nAt time {now} the timers on the left fired, and those on the right were due. Each is \
             (deadline, number).\nCascade the higher levels before you take the slot of level 0, \
             since a timer for a round number gets there only in the step in which it is due."
        );
    }
}
