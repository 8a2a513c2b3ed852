//! Finding what a seed does not decide, by running twice and comparing the callbacks.

use std::io;
use std::time::Duration;

use super::Sim;
use super::explore::{Detail, Failure, Plan, Run, Scenario};
use super::journal::Step;

/// Runs `scenario` twice with `seed`, and fails if the runs differ. The failure names the first
/// callback that did something else, with its line. The usual causes are the order of a `HashMap`,
/// `Instant::now()`, and random numbers.
///
/// Whether the scenario itself fails does not matter, so long as it fails both times.
pub fn self_check(
    seed: u64,
    mut scenario: impl FnMut(&mut Sim) -> io::Result<()>,
) -> Result<(), Failure> {
    let difference = first_difference(&Plan { seed, faults: None }, &mut scenario);
    difference.map_or(Ok(()), |message| Err(Failure::without_replay(seed, message)))
}

pub(super) fn first_difference(plan: &Plan, scenario: Scenario<'_>) -> Option<String> {
    let [one, other] = [(); 2].map(|()| plan.run(Detail::Steps, scenario));
    let is_same = |(one, other): &(&Step, &Step)| {
        (one.at, one.host, one.kind, one.origin, one.digest)
            == (other.at, other.host, other.kind, other.origin, other.digest)
    };
    let agreed = one.steps.iter().zip(&other.steps).take_while(is_same).count();
    let digest_then = |run: &Run| run.steps.get(agreed).map_or(run.digest, |step| step.digest);
    // It is the end of the phase that sends, but it sends what the callback before it wrote.
    let last_agreed = one.steps[..agreed].iter().rfind(|step| !step.is_cleanup);

    let next = [&one, &other].map(|run| run.steps.get(agreed).map(|step| describe(run, step)));
    let what = match (next, last_agreed.map(|step| describe(&one, step))) {
        (_, last) if digest_then(&one) != digest_then(&other) => match last {
            Some(last) => format!("other bytes were sent after {last}"),
            None => "they had other faults before any callback ran".into(),
        },
        ([None, None], _) if one.error.is_some() == other.error.is_some() => return None,
        ([None, None], _) => format!("only one of them fails: {}", one.error.or(other.error)?),
        (next, last) => {
            let [first, second] = next.map(|step| step.unwrap_or("nothing".into()));
            let last = last.map(|last| format!("\nThe last that agreed was {last}"));
            format!("one ran {first},\nand the other {second}{}", last.unwrap_or_default())
        }
    };
    Some(format!("Two runs of seed {} differ after {agreed} callbacks: {what}", plan.seed))
}

fn describe(run: &Run, step: &Step) -> String {
    let (Step { kind, origin, .. }, at) = (step, Duration::from_nanos(step.at));
    format!("the {kind} registered at {origin}, on {} at {at:?}", run.hosts[step.host])
}
