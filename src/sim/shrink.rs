//! Finding the fewest faults with which a run still fails.
//!
//! Leaving a fault out is not always enough. It may have caused a retry, whose packets gave the
//! fault that matters its number. So when no fault can simply go, the later ones are also aimed at
//! earlier packets.

use std::time::{Duration, Instant};

use super::faults::Choice;

/// Beyond these, the best list so far has to do.
const MAX_RUNS: usize = 5000;
const MAX_TIME: Duration = Duration::from_secs(20);

/// How many other packets one fault is aimed at.
const MAX_MOVES: u64 = 200;

/// `fails` makes a run with a list of faults. If that fails, it gives those that really happened.
pub(super) fn shrink(
    mut best: Vec<Choice>,
    mut fails: impl FnMut(&[Choice]) -> Option<Vec<Choice>>,
) -> Vec<Choice> {
    let (began, mut runs) = (Instant::now(), 0..MAX_RUNS);
    let mut may_go_on = || runs.next().is_some() && began.elapsed() < MAX_TIME;
    while !best.is_empty() {
        let better = shorter_lists(&best).take_while(|_| may_go_on()).find_map(|it| fails(&it));
        match better {
            Some(better) => best = better,
            None => break,
        }
    }
    best
}

/// The boldest come first.
fn shorter_lists(faults: &[Choice]) -> impl Iterator<Item = Vec<Choice>> {
    let count = faults.len();
    let without = move |start: usize, length: usize| {
        [&faults[..start], &faults[count.min(start + length)..]].concat()
    };
    let lengths = std::iter::successors(Some(count), |length| (*length > 1).then_some(length / 2));
    let with_gaps = lengths.flat_map(move |length| {
        (0..count).step_by(length).map(move |start| without(start, length))
    });

    let alone = faults.iter().rev().filter(move |_| count > 1).flat_map(|&fault| {
        (1..=fault.packet.min(MAX_MOVES)).map(move |packet| vec![Choice { packet, ..fault }])
    });
    let moved_up = (0..count.saturating_sub(1)).flat_map(move |gone| {
        (1..faults[gone + 1].packet.min(MAX_MOVES)).map(move |distance| {
            let mut rest = without(gone, 1);
            rest[gone..].iter_mut().for_each(|it| it.packet = it.packet.saturating_sub(distance));
            rest
        })
    });
    with_gaps.chain(alone).chain(moved_up)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(packet: u64, draw: u16) -> Choice {
        Choice { from: 0, to: 1, packet, draw }
    }

    #[test]
    fn only_the_faults_that_matter_are_left() {
        let all: Vec<_> = (1..=9).map(|number| at(number * 10, number as u16)).collect();
        let needed = [all[2], all[7]];
        let fails =
            |list: &[Choice]| needed.iter().all(|it| list.contains(it)).then(|| list.to_vec());
        assert_eq!(shrink(all.clone(), fails), needed);
    }

    #[test]
    fn a_fault_is_moved_up_when_those_before_it_only_added_packets() {
        // Each harmless fault adds three packets before the two that are vulnerable.
        let fails = |list: &[Choice]| {
            let added = 3 * list.iter().filter(|fault| fault.draw == 0).count() as u64;
            (list.contains(&at(5 + added, 1)) && list.contains(&at(8 + added, 2)))
                .then(|| list.to_vec())
        };
        let first = vec![at(1, 0), at(4, 0), at(11, 1), at(14, 2)];
        assert_eq!(shrink(first, fails), [at(5, 1), at(8, 2)]);
    }
}
