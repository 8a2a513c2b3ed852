use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

impl Prefetch for usize {}

fn wheel_of(deadlines: &[Nanos]) -> (Wheel<usize>, Vec<Key>) {
    let mut wheel = Wheel::default();
    let keys = deadlines.iter().enumerate().map(|(id, at)| wheel.insert(*at, id)).collect();
    (wheel, keys)
}

fn remove_due(wheel: &mut Wheel<usize>, now: Nanos) -> Vec<usize> {
    wheel.advance(now);
    std::iter::from_fn(|| wheel.pop_due().and_then(|(key, _)| wheel.remove(key))).collect()
}

fn records(wheel: &Wheel<usize>) -> usize {
    let in_slots: usize = wheel.slots.iter().map(|slot| slot.records.len()).sum();
    in_slots + wheel.heap.len() + wheel.incoming.len()
}

#[test]
fn an_entry_is_due_at_its_deadline_and_not_before_at_the_edge_of_every_level() {
    for edge in (FINE_BITS..Nanos::BITS).step_by(DIGIT_BITS as usize).map(|bits| 1 << bits) {
        let (mut wheel, _) = wheel_of(&[edge + 1, edge, edge - 1]);
        let due = [edge - 2, edge - 1, edge, edge + 1].map(|now| remove_due(&mut wheel, now));
        assert_eq!(due, [vec![], vec![2], vec![1], vec![0]], "at {edge}");
    }
}

#[test]
fn the_last_moment_comes_due_and_never_does_not() {
    let (mut wheel, _) = wheel_of(&[NEVER, NEVER - 1, 0]);
    assert_eq!(remove_due(&mut wheel, NEVER), [2, 1]);
    assert_eq!((wheel.next_deadline(), wheel.iter().count()), (None, 1));
}

#[test]
fn equal_deadlines_come_in_the_order_of_insertion_even_after_postponing() {
    let (mut wheel, keys) = wheel_of(&[10, 1 << 30, 1 << 20]);
    wheel.advance(0);
    wheel.postpone(keys[2], 1 << 30);
    wheel.postpone(keys[0], 1 << 30);
    assert_eq!(remove_due(&mut wheel, 1 << 30), [0, 1, 2]);
}

#[test]
fn what_is_inserted_or_unparked_waits_for_the_next_advance() {
    let (mut wheel, keys) = wheel_of(&[5]);
    wheel.advance(100);
    assert_eq!(wheel.pop_due(), Some((keys[0], 5)));
    wheel.postpone(keys[0], 7);
    wheel.insert(1, 1);
    assert_eq!(wheel.pop_due(), None);
    assert_eq!(remove_due(&mut wheel, 100), [1, 0]);
}

#[test]
fn a_slot_of_stale_records_is_not_worth_waking_for() {
    let (mut wheel, keys) = wheel_of(&[1 << 20, 1 << 21, 1 << 40]);
    assert_eq!(wheel.next_deadline(), Some(1 << 20));
    wheel.remove(keys[0]);
    wheel.postpone(keys[1], 1 << 50);
    assert_eq!(wheel.next_deadline(), Some(1 << 40));
}

#[test]
fn replacing_a_far_off_entry_for_ever_leaves_few_records() {
    let (mut wheel, mut keys) = wheel_of(&[1 << 40]);
    for now in 0..10_000 {
        let replacement = wheel.insert((1 << 40) + now, 0);
        wheel.remove(replace(&mut keys[0], replacement));
        wheel.advance(now);
        assert!(records(&wheel) <= 2 * SWEEP_MARGIN);
    }
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "too late")]
fn a_deadline_cannot_be_brought_forward() {
    let (mut wheel, keys) = wheel_of(&[1 << 30]);
    wheel.postpone(keys[0], 1);
}

#[derive(Clone, Debug)]
enum Step {
    /// With how far its deadline is after now, or before it.
    Insert(Nanos, bool),
    Remove(prop::sample::Index),
    Postpone(prop::sample::Index, Nanos),
    Advance(Nanos),
    /// The entry stays, parked.
    Pop,
    AskForTheNextDeadline,
}

fn step() -> impl Strategy<Value = Step> {
    // Every order of magnitude, and often on or beside the edge of a slot.
    let span = || {
        prop_oneof![
            (0..54_u32, any::<u64>()).prop_map(|(bits, noise)| noise % (1 << bits)),
            (0..54_u32, 0..3_u64).prop_map(|(bits, off)| (1 << bits) + off - 1)
        ]
    };
    prop_oneof![
        6 => (span(), prop::bool::weighted(0.1)).prop_map(|(span, past)| Step::Insert(span, past)),
        3 => any::<prop::sample::Index>().prop_map(Step::Remove),
        3 => (any::<prop::sample::Index>(), span()).prop_map(|(at, by)| Step::Postpone(at, by)),
        2 => span().prop_map(Step::Advance),
        6 => Just(Step::Pop),
        1 => Just(Step::AskForTheNextDeadline),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::with_cases(300) })]

    #[test]
    fn it_behaves_as_a_sorted_list(steps in prop::collection::vec(step(), 1..400)) {
        let (mut wheel, mut now) = (Wheel::<usize>::default(), 0);
        // Each entry's deadline, its key, and whether the wheel has taken it in yet, oldest first.
        let mut list: Vec<(Nanos, Key, bool)> = Vec::new();
        for step in steps {
            match step {
                Step::Insert(span, past) => {
                    let deadline = if past { Nanos::saturating_sub(now, span) } else { now + span };
                    list.push((deadline, wheel.insert(deadline, 0), false));
                }
                Step::Remove(_) | Step::Postpone(..) if list.is_empty() => {}
                Step::Remove(at) => {
                    let (_, key, _) = list.remove(at.index(list.len()));
                    prop_assert_eq!((wheel.remove(key), wheel.remove(key)), (Some(0), None));
                }
                Step::Postpone(at, by) => {
                    let (deadline, key, is_in) = at.get_mut(&mut list);
                    *is_in &= *deadline != NEVER;
                    *deadline = if *deadline == NEVER { now } else { *deadline } + by;
                    wheel.postpone(*key, *deadline);
                }
                Step::Advance(span) => {
                    now += span;
                    wheel.advance(now);
                    list.iter_mut().for_each(|entry| entry.2 = true);
                }
                Step::Pop => {
                    let due = list.iter_mut().filter(|(deadline, _, is_in)| *is_in && *deadline <= now);
                    let first = due.min_by_key(|entry| entry.0);
                    let expected = first.map(|entry| (entry.1, replace(&mut entry.0, NEVER)));
                    prop_assert_eq!(wheel.pop_due(), expected);
                }
                Step::AskForTheNextDeadline => {
                    let earliest = list.iter().map(|entry| entry.0).filter(|at| *at != NEVER).min();
                    let answer = wheel.next_deadline();
                    prop_assert!(answer <= earliest && answer.is_some() == earliest.is_some());
                    list.iter_mut().for_each(|entry| entry.2 = true);
                }
            }
        }
    }
}
