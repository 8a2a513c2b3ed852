//! Running a scenario with many seeds, and saying how to see a failure again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::{fmt, io};

use super::faults::Choice;
use super::journal::Step;
use super::quiet::quietly;
use super::self_check::first_difference;
use super::shrink::shrink;
use super::{Sim, Trace};
use crate::error::panic_message;

const REPLAY_VARIABLE: &str = "TIDEWHEEL_REPLAY";

/// Runs `scenario` on a new [`Sim`] for each seed, until it returns an error or panics. That run is
/// then shrunk to the fewest random faults with which it still fails.
///
/// If `TIDEWHEEL_REPLAY` is set, as the failure's command sets it, this makes that one run instead.
/// `TIDEWHEEL_TRACE` records only the run that fails, or that is replayed.
///
/// ```
/// use tidewheel::{net, sim};
///
/// let failure = sim::explore(0..1000, |sim| {
///     sim.host("server", || net::create_server(|it| drop(it.write("hello"))).listen("0.0.0.0:1").map(drop));
///     // This client takes one read for one message.
///     sim.host("client", || Ok(net::connect("server:1").on_data(|data| assert_eq!(data, b"hello"))));
///     sim.run_for(std::time::Duration::from_secs(1))
/// });
/// println!("{}", failure.unwrap_err());
/// ```
pub fn explore(
    seeds: impl IntoIterator<Item = u64>,
    mut scenario: impl FnMut(&mut Sim) -> io::Result<()>,
) -> Result<(), Failure> {
    if let Some(code) = std::env::var_os(REPLAY_VARIABLE).filter(|code| !code.is_empty()) {
        return replay(&code.to_string_lossy(), scenario);
    }
    for seed in seeds {
        let run = Plan { seed, faults: None }.run(Detail::None, &mut scenario);
        if run.error.is_some() {
            return Err(quietly(|| investigate(seed, run, &mut scenario)));
        }
    }
    Ok(())
}

/// Makes the one run that a [`Failure::replay`] stands for. A seed alone is such a code too.
pub fn replay(
    code: &str,
    mut scenario: impl FnMut(&mut Sim) -> io::Result<()>,
) -> Result<(), Failure> {
    let Some(plan) = Plan::parse(code) else {
        let message = format!("{code:?} is neither a seed nor a code that a failure has printed");
        return Err(Failure::without_replay(0, message));
    };
    let run = plan.run(Detail::Trace, &mut scenario);
    if run.error.is_some() { Err(Failure::new(&plan, run)) } else { Ok(()) }
}

fn investigate(seed: u64, first: Run, scenario: Scenario<'_>) -> Failure {
    let plan_with = |faults: &[Choice]| Plan { seed, faults: Some(faults.to_vec()) };
    let fewest = shrink(first.choices.clone(), |faults| {
        let run = plan_with(faults).run(Detail::None, scenario);
        run.error.map(|_| run.choices)
    });
    let plan = plan_with(&fewest);
    let last = plan.run(Detail::Trace, scenario);
    if last.error.is_some() {
        return Failure { cut: first.choices.len() - fewest.len(), ..Failure::new(&plan, last) };
    }
    let plan = Plan { seed, faults: None };
    let mut failure = Failure::new(&plan, first);
    failure.message += "\nIt did not fail again, so something other than the seed decides. ";
    failure.message += &first_difference(&plan, scenario).unwrap_or_default();
    failure
}

pub(super) type Scenario<'a> = &'a mut dyn FnMut(&mut Sim) -> io::Result<()>;

/// All that decides a run. Without a list, the faults follow from the seed.
pub(super) struct Plan {
    pub seed: u64,
    pub faults: Option<Vec<Choice>>,
}

/// What to record of a run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    None,
    Trace,
    Steps,
}

pub(super) struct Run {
    pub error: Option<String>,
    choices: Vec<Choice>,
    faults: Vec<String>,
    pub steps: Vec<Step>,
    pub digest: u64,
    pub hosts: Vec<String>,
}

impl Plan {
    pub fn run(&self, detail: Detail, scenario: Scenario<'_>) -> Run {
        let trace =
            if detail == Detail::Trace { Trace::from_environment() } else { Ok(Trace::default()) };
        let mut sim = Sim::with_trace(self.seed, trace);
        let mut world = sim.engine.world.borrow_mut();
        world.random_faults.only.clone_from(&self.faults);
        world.journal.steps = (detail == Detail::Steps).then(Vec::new);
        drop(world);

        let error = match catch_unwind(AssertUnwindSafe(|| scenario(&mut sim))) {
            Ok(outcome) => outcome.err().or(sim.engine.failure.take()).map(|it| it.to_string()),
            Err(panic) => Some(panic_message(panic)),
        };
        let world = &mut *sim.engine.world.borrow_mut();
        let (choices, faults) = world.random_faults.injected.drain(..).unzip();
        let steps = world.journal.steps.take().unwrap_or_default();
        let named = world.machines.iter().filter(|_| detail == Detail::Steps);
        let hosts = named.map(|machine| machine.name.clone()).collect();
        Run { error, choices, faults, steps, digest: world.journal.digest, hosts }
    }

    /// The seed, and then a `:` and each fault's four numbers.
    fn parse(code: &str) -> Option<Self> {
        fn number<T: FromStr>(text: &str) -> Option<T> {
            text.trim().parse().ok()
        }
        let choice = |text: &str| {
            let [from, to, packet, draw] = text.split('.').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (from, to) = (number(from)?, number(to)?);
            Some(Choice { from, to, packet: number(packet)?, draw: number(draw)? })
        };
        let (seed, faults) = match code.split_once(':') {
            None => (code, None),
            Some((seed, "none")) => (seed, Some(Vec::new())),
            Some((seed, list)) => (seed, Some(list.split(',').map(choice).collect::<Option<_>>()?)),
        };
        Some(Self { seed: number(seed)?, faults })
    }

    fn code(&self) -> String {
        let Some(faults) = &self.faults else { return self.seed.to_string() };
        let each =
            faults.iter().map(|it| format!("{}.{}.{}.{}", it.from, it.to, it.packet, it.draw));
        let list = each.reduce(|list, next| list + "," + &next);
        format!("{}:{}", self.seed, list.as_deref().unwrap_or("none"))
    }
}

/// A run that failed. It prints its seed, its faults, and the command that replays it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Failure {
    /// The seed.
    pub seed: u64,
    /// The random faults that it takes, in words.
    pub faults: Vec<String>,
    /// The error, or the panic's message.
    pub message: String,
    /// The code for [`replay`] and `TIDEWHEEL_REPLAY`.
    pub replay: String,
    /// How many faults shrinking has taken away.
    cut: usize,
}

impl Failure {
    fn new(plan: &Plan, run: Run) -> Self {
        let message = run.error.unwrap_or_default();
        Self { seed: plan.seed, faults: run.faults, message, replay: plan.code(), cut: 0 }
    }

    pub(super) fn without_replay(seed: u64, message: String) -> Self {
        Self { seed, faults: Vec::new(), message, replay: String::new(), cut: 0 }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, faults, message, replay, cut } = self;
        if replay.is_empty() {
            return formatter.write_str(message);
        }
        writeln!(formatter, "seed {seed} fails: {message}")?;
        let count = match faults.len() {
            0 => "no random fault".into(),
            1 => "1 fault".into(),
            count => format!("{count} faults"),
        };
        let before =
            if *cut > 0 { format!(", of {} at first", faults.len() + cut) } else { "".into() };
        writeln!(formatter, "It takes {count}{before}.")?;
        faults.iter().try_for_each(|fault| writeln!(formatter, "  {fault}"))?;
        write!(formatter, "To replay it:\n  {REPLAY_VARIABLE}={replay} {}", this_command())
    }
}

/// The same lines, so that `unwrap` prints them.
impl fmt::Debug for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "\n{self}")
    }
}

impl std::error::Error for Failure {}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure)
    }
}

/// The command that runs this program again or, in a test, this one test.
fn this_command() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    // Cargo keeps tests in `deps`, and each test's thread has its name.
    let is_test = program.parent().is_some_and(|folder| folder.ends_with("deps"));
    let arguments = match std::thread::current().name().filter(|name| is_test && *name != "main") {
        Some(test) => ["--exact", test, "--include-ignored"].map(String::from).to_vec(),
        None => std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect(),
    };
    let words = [program.to_string_lossy().into_owned()].into_iter().chain(arguments);
    words.map(quoted).collect::<Vec<_>>().join(" ")
}

fn quoted(word: String) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/_-.:=,".contains(letter);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
