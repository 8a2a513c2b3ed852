//! Running unchanged programs on a simulated network, with faults on demand and a seed that replays.
//! *(feature `sim`)*
//!
//! Each host is an ordinary loop with its own main script. All run on this thread, in virtual time.
//! The seed decides how long packets take, where reads are cut and which event comes first, so a
//! seed gives the same run every time. `docs/simulation.md` is the manual.
//!
//! ```
//! use std::time::Duration;
//! use tidewheel::{net, sim::Sim};
//!
//! let mut sim = Sim::new(7);
//! sim.host("server", || {
//!     net::create_server(|socket| drop(socket.pipe(socket))).listen("0.0.0.0:7").map(drop)
//! });
//! sim.host("client", || {
//!     let socket = net::connect("server:7");
//!     socket.write("is anyone there?\n");
//!     socket.on_line(move |_echo| socket.end());
//!     Ok(())
//! });
//!
//! sim.partition("client", "server");
//! sim.run_for(Duration::from_secs(30))?; // returns at once
//! assert!(sim.is_running("client"));
//! sim.heal("client", "server");
//! sim.run_until_done("client")?;
//! # std::io::Result::Ok(())
//! ```
//!
//! # Reading the source
//!
//! `engine.rs` takes events from the queue in `world.rs`, and gives them to a loop in `host.rs`, or
//! to the network in `tcp.rs` and `udp.rs`. Programs reach that through `sockets.rs`. Then come
//! `faults.rs`, `explore.rs`, `shrink.rs` and `self_check.rs`.

pub(crate) mod current;
mod cuts;
mod engine;
mod explore;
mod faults;
pub(crate) mod host;
mod journal;
pub(crate) mod quiet;
mod random;
mod self_check;
mod shrink;
pub(crate) mod sockets;
mod tcp;
#[cfg(feature = "tls")]
pub(crate) mod tls;
#[cfg_attr(not(feature = "trace"), path = "no_trace.rs")]
mod trace;
mod udp;
mod world;

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

pub use explore::{Failure, explore, replay};
pub use faults::Fault;
pub use self_check::self_check;

use crate::error::{report, unsupported};
use crate::inspect::{self, Handles, Unfinished};
use crate::timer::clock::{Nanos, nanos};
use engine::{Engine, Host};
use faults::Action;
use trace::Trace;
use world::{HostId, MICROSECOND, Program, SECOND, Shared, World, keys};

/// Well beyond TCP's own time limits, and so beyond anything that a program still waits for.
const DEFAULT_TIME_LIMIT: Nanos = 3600 * SECOND;

/// A century, which the loop's clock can hold several times over.
const END_OF_TIME: Nanos = 100 * 365 * 24 * 3600 * SECOND;

/// A simulated network and its hosts. Time passes only inside the `run` methods.
///
/// A method that is given the name of no host panics.
pub struct Sim {
    engine: Engine,
    seed: u64,
    time_limit: Nanos,
}

/// Hosts, and running them.
impl Sim {
    /// A network with no hosts, on which `seed` decides all that is left to chance.
    pub fn new(seed: u64) -> Self {
        Self::with_trace(seed, Trace::from_environment())
    }

    fn with_trace(seed: u64, trace: io::Result<Trace>) -> Self {
        let (trace, failure) =
            trace.map_or_else(|error| (Trace::default(), Some(error)), |trace| (trace, None));
        let mut engine = Engine::new(Rc::new(RefCell::new(World::new(seed, trace))));
        engine.failure = failure;
        Self { engine, seed, time_limit: DEFAULT_TIME_LIMIT }
    }

    /// Adds a host, to which `name` resolves. `main` is its main script, as for [`run`](crate::run).
    /// It runs when the simulation next does, and again at each restart.
    ///
    /// # Panics
    ///
    /// If there is a host of that name already.
    #[track_caller]
    pub fn host(&mut self, name: impl AsRef<str>, main: impl Fn() -> io::Result<()> + 'static) {
        let (name, mut world) = (name.as_ref(), self.engine.world.borrow_mut());
        assert!(world.find(name).is_none(), "there is a simulated host called {name:?} already");
        let host = world.add_machine(name, self.seed);
        drop(world);
        let origin = Location::caller();
        self.engine.hosts.push(Host { main: Box::new(main), origin, process: None });
        self.engine.start_after(host, 0);
    }

    /// Runs the hosts until `time` has passed.
    ///
    /// # Errors
    ///
    /// As soon as a main script fails or a callback panics. The error names the host.
    pub fn run_for(&mut self, time: Duration) -> io::Result<()> {
        let deadline = self.after(nanos(time));
        self.run_while(deadline, |_| true)?;
        self.engine.world.borrow_mut().now = deadline;
        Ok(())
    }

    /// Runs until every host's loop has ended, as a program's does when nothing keeps it alive.
    ///
    /// # Errors
    ///
    /// As for [`run_for`](Self::run_for). Or `TimedOut`, with each host's open handles, if the run is
    /// stuck: nothing more can happen, or the [time limit](Self::set_time_limit) has passed.
    pub fn run(&mut self) -> io::Result<()> {
        self.run_to(|world| world.borrow().machines.iter().all(|it| it.program == Program::Over))
    }

    /// [`run`](Self::run) until one host's loop has ended. The others may go on listening.
    #[track_caller]
    pub fn run_until_done(&mut self, name: impl AsRef<str>) -> io::Result<()> {
        let host = self.find(name);
        self.run_to(|world| world.borrow().machines[host].program == Program::Over)
    }

    /// [`run`](Self::run) until `is_done`, which is asked after each event.
    pub fn run_until(&mut self, mut is_done: impl FnMut() -> bool) -> io::Result<()> {
        self.run_to(|_| is_done())
    }

    /// Runs `script` now, as a callback on a host, such as to close its server.
    ///
    /// # Panics
    ///
    /// If the host's program is not running.
    #[track_caller]
    pub fn enter<R>(&mut self, name: impl AsRef<str>, script: impl FnOnce() -> R) -> R {
        let (host, _inside) = (self.find(&name), self.go_inside());
        let Some(process) = self.engine.resume(host) else {
            panic!("the host {:?} has ended, or has yet to be run", name.as_ref())
        };
        let result = process.enter(Location::caller(), script);
        self.engine.plan(host, false);
        result
    }

    fn run_to(&mut self, mut is_done: impl FnMut(&Shared) -> bool) -> io::Result<()> {
        let deadline = self.after(self.time_limit);
        if self.run_while(deadline, |world| !is_done(world))? {
            return Ok(());
        }
        let mut report = match self.engine.world.borrow().has_events() {
            true => format!("it has not finished in {:?}", Duration::from_nanos(self.time_limit)),
            false => format!("nothing more can happen after {:.3?}", self.elapsed()),
        };
        for host in 0..self.engine.hosts.len() {
            let state = self.handles_of(host).map_or("not running".into(), |it| it.to_string());
            report += &format!("\n{}: {state}", self.engine.world.borrow().machines[host].name);
        }
        let report = Unfinished(format!("the simulation is stuck: {report}"));
        Err(io::Error::new(io::ErrorKind::TimedOut, report))
    }

    /// Returns whether it was `go_on` that ended the run.
    fn run_while(
        &mut self,
        deadline: Nanos,
        mut go_on: impl FnMut(&Shared) -> bool,
    ) -> io::Result<bool> {
        let _inside = self.go_inside();
        loop {
            if let Some(failure) = self.engine.failure.take() {
                return Err(failure);
            } else if !go_on(&self.engine.world) {
                return Ok(true);
            } else if !self.engine.step(deadline) {
                return self.engine.failure.take().map_or(Ok(false), Err);
            }
        }
    }

    fn go_inside(&self) -> impl Drop + use<> {
        current::enter(Some(Rc::clone(&self.engine.world)))
    }

    fn after(&self, time: Nanos) -> Nanos {
        self.engine.world.borrow().now.saturating_add(time).min(END_OF_TIME)
    }

    #[track_caller]
    fn find(&self, name: impl AsRef<str>) -> HostId {
        let (name, world) = (name.as_ref(), self.engine.world.borrow());
        let Some(host) = world.find(name) else {
            let names: Vec<_> = world.machines.iter().map(|machine| &machine.name).collect();
            panic!("there is no simulated host called {name:?}, only {names:?}")
        };
        host
    }
}

/// Faults by script. Each takes effect at once.
impl Sim {
    /// Stops all packets between two hosts. Datagrams are lost. TCP keeps trying, as on Linux: for
    /// 127 seconds to connect, and for about 15 minutes to deliver.
    #[track_caller]
    pub fn partition(&mut self, one: impl AsRef<str>, other: impl AsRef<str>) {
        self.partition_one_way(&one, &other);
        self.partition_one_way(other, one);
    }

    /// Stops the packets from one host to another, but not those that come back.
    #[track_caller]
    pub fn partition_one_way(&mut self, from: impl AsRef<str>, to: impl AsRef<str>) {
        self.apply(Action::Cut(self.find(from), self.find(to)));
    }

    /// Ends any partition between two hosts. What TCP was holding arrives within 200 ms.
    #[track_caller]
    pub fn heal(&mut self, one: impl AsRef<str>, other: impl AsRef<str>) {
        let (one, other) = (self.find(one), self.find(other));
        for (from, to) in [(one, other), (other, one)] {
            while self.engine.world.borrow().partitions.contains_key(&(from, to)) {
                self.apply(Action::Mend(from, to));
            }
        }
    }

    /// Resets every connection between two hosts, at both ends. What was under way is lost.
    #[track_caller]
    pub fn reset(&mut self, one: impl AsRef<str>, other: impl AsRef<str>) {
        let (one, other, world) = (self.find(one), self.find(other), self.engine.world.borrow());
        let mut between = keys(&world.connections);
        between.retain(|key| {
            let hosts = world.connections.get(*key).map(|it| it.ends.each_ref().map(|it| it.host));
            hosts == Some([one, other]) || hosts == Some([other, one])
        });
        drop(world);
        between.into_iter().for_each(|key| self.apply(Action::Reset(key)));
    }

    /// Kills a host's program, as `kill -9` does. No callback runs, and nothing that was queued is
    /// sent. Its kernel closes its sockets, and refuses new connections.
    #[track_caller]
    pub fn crash(&mut self, name: impl AsRef<str>) {
        self.apply(Action::Kill { host: self.find(name), cuts_power: false, restarts_in: None });
    }

    /// [`crash`](Self::crash) of the whole machine. Its peers hear nothing until it has restarted,
    /// and then whatever they send on an old connection gets a reset.
    #[track_caller]
    pub fn cut_power(&mut self, name: impl AsRef<str>) {
        self.apply(Action::Kill { host: self.find(name), cuts_power: true, restarts_in: None });
    }

    /// Runs a host's main script again, on a new loop. If the old one is running, it crashes first.
    #[track_caller]
    pub fn restart(&mut self, name: impl AsRef<str>) {
        let host = self.find(&name);
        if self.engine.hosts[host].process.is_some() {
            self.crash(name);
        }
        self.engine.start_after(host, 0);
    }

    /// Sends a signal to a host's program. Without a listener it has its default action, which for
    /// most is a [`crash`](Self::crash).
    /// *(feature `process`)*
    #[cfg(all(unix, feature = "process"))]
    #[track_caller]
    pub fn signal(&mut self, name: impl AsRef<str>, signal: crate::process::Signal) {
        if self.is_running(&name) && self.enter(&name, || signal.raise_on_this_host()) {
            self.crash(name);
        }
    }

    /// Keeps a host's program from running for `time`. Its kernel still accepts and buffers.
    #[track_caller]
    pub fn stall(&mut self, name: impl AsRef<str>, time: Duration) {
        self.apply(Action::Stall(self.find(name), span(time)));
    }

    /// Sets a host's wall clock forward. Its [`now`](crate::now) and its timeouts are unchanged.
    #[track_caller]
    pub fn set_clock_forward(&mut self, name: impl AsRef<str>, by: Duration) {
        self.apply(Action::Skew(self.find(name), span(by) as i64));
    }

    /// Sets a host's wall clock back.
    #[track_caller]
    pub fn set_clock_back(&mut self, name: impl AsRef<str>, by: Duration) {
        self.apply(Action::Skew(self.find(name), -(span(by) as i64)));
    }

    /// From now on, loses this share of the datagrams between hosts, from 0 to 1.
    #[track_caller]
    pub fn lose_datagrams(&mut self, share: f64) {
        self.engine.world.borrow_mut().datagram_faults.lost = checked_share(share);
    }

    /// From now on, delivers this share of the datagrams between hosts twice.
    #[track_caller]
    pub fn double_datagrams(&mut self, share: f64) {
        self.engine.world.borrow_mut().datagram_faults.doubled = checked_share(share);
    }

    /// From now on, holds back this share of the datagrams between hosts, so that others overtake them.
    #[track_caller]
    pub fn reorder_datagrams(&mut self, share: f64) {
        self.engine.world.borrow_mut().datagram_faults.reordered = checked_share(share);
    }

    fn apply(&mut self, action: Action) {
        let _inside = self.go_inside();
        self.engine.apply(action);
    }
}

/// Faults at random, and the settings.
impl Sim {
    /// From now on, any packet between two hosts may set off a fault of one of these kinds. The seed
    /// decides how often. An empty list stops them, though those under way run their course.
    pub fn random_faults(&mut self, kinds: &[Fault]) {
        self.engine.world.borrow_mut().random_faults.kinds = kinds.to_vec();
    }

    /// Keeps random crashes, stalls and skew away from a host, such as the one that checks the result.
    #[track_caller]
    pub fn spare(&mut self, name: impl AsRef<str>) {
        let host = self.find(name);
        self.engine.world.borrow_mut().random_faults.spared.push(host);
    }

    /// The most random faults in the whole run. The default is 8.
    pub fn set_max_faults(&mut self, count: usize) {
        self.engine.world.borrow_mut().random_faults.most = count;
    }

    /// How long a packet takes between two hosts, for sockets that are opened from now on. By default
    /// each has its own range, somewhere between 25 µs and 5 ms.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[track_caller]
    pub fn set_latency(&mut self, range: RangeInclusive<Duration>) {
        assert!(!range.is_empty(), "the latency's range is empty: {range:?}");
        // If packets took no time at all, two hosts could keep the clock from ever moving.
        let [least, most] = [range.start(), range.end()].map(|time| span(*time).max(MICROSECOND));
        self.engine.world.borrow_mut().latency = Some((least, most));
    }

    /// How many bytes a new connection holds in each direction before a write has to wait. By default
    /// each has its own size, which at the default latency is between 7 kB and 840 kB.
    pub fn set_buffer_size(&mut self, bytes: usize) {
        self.engine.world.borrow_mut().buffer_bytes = Some(bytes.max(1));
    }

    /// After how much simulated time a call of [`run`](Self::run) or its like counts as stuck. The
    /// default is an hour.
    pub fn set_time_limit(&mut self, limit: Duration) {
        self.time_limit = nanos(limit);
    }
}

/// Looking at a run.
impl Sim {
    /// A hash of all that has happened: each callback with its time and line, each fault, and the
    /// bytes that were sent. Two runs of one program with one seed have the same.
    pub fn digest(&self) -> u64 {
        self.engine.world.borrow().journal.digest
    }

    /// The seed that it was made with.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// How much simulated time has passed.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.engine.world.borrow().now)
    }

    /// The random faults so far, in words.
    pub fn faults(&self) -> Vec<String> {
        let world = self.engine.world.borrow();
        world.random_faults.injected.iter().map(|(_, description)| description.clone()).collect()
    }

    /// A host's address: 10.0.0.1 for the first, and so on, unless its name is an address.
    #[track_caller]
    pub fn address(&self, name: impl AsRef<str>) -> Ipv4Addr {
        self.engine.world.borrow().machines[self.find(name)].ip
    }

    /// Whether a host's program has started, and has neither ended nor crashed.
    #[track_caller]
    pub fn is_running(&self, name: impl AsRef<str>) -> bool {
        self.engine.hosts[self.find(name)].process.is_some()
    }

    /// What is open on a host, as [`inspect::handles`] gives it, if its program is running.
    #[track_caller]
    pub fn handles(&self, name: impl AsRef<str>) -> Option<Handles> {
        self.handles_of(self.find(name))
    }

    fn handles_of(&self, host: HostId) -> Option<Handles> {
        let _inside = self.go_inside();
        self.engine.resume(host).map(|_| inspect::handles())
    }
}

/// The programs that are still running crash.
impl Drop for Sim {
    fn drop(&mut self) {
        let _inside = self.go_inside();
        self.engine.world.borrow_mut().random_faults.kinds.clear();
        (0..self.engine.hosts.len()).for_each(|host| self.engine.end(host, Program::Over));
        if let Some(failure) = self.engine.failure.take() {
            report!("a simulation ended with a failure that no run had returned: {failure}");
        }
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Sim");
        fields.field("seed", &self.seed).field("elapsed", &self.elapsed()).finish_non_exhaustive()
    }
}

fn span(time: Duration) -> Nanos {
    nanos(time).min(END_OF_TIME)
}

#[track_caller]
fn checked_share(share: f64) -> f64 {
    assert!((0.0..=1.0).contains(&share), "a share must be from 0 to 1, not {share}");
    share
}
