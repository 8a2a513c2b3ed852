//! The simulation's own loop: take the next event, and give it to the network or to a host.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::current;
use super::faults::Action;
use super::host::{Bell, Next, Process};
use super::world::{Event, HostId, MICROSECOND, MILLISECOND, Program, Shared};
use crate::error::explain;
use crate::timer::clock::{NEVER, Nanos};
use crate::{Origin, Readiness, Watcher};

/// Turns take no time, until a host has had this many in a row without sleeping. Then they take more
/// and more, or a host that is always busy would stop the clock for all.
const FREE_TURNS: u64 = 1000;

pub(super) struct Engine {
    pub world: Shared,
    pub hosts: Vec<Host>,
    /// The first failure that has yet to be reported.
    pub failure: Option<io::Error>,
    epoch: Instant,
    bell: Arc<Bell>,
    /// The events of one poll. It is kept for its memory.
    events: Vec<(Watcher, Readiness)>,
}

pub(super) struct Host {
    pub main: Box<dyn Fn() -> io::Result<()>>,
    pub origin: Origin,
    pub process: Option<Process>,
}

/// Every method but `new` needs [`current::enter`] first.
impl Engine {
    pub fn new(world: Shared) -> Self {
        let (hosts, failure, bell, events) = Default::default();
        Self { world, hosts, failure, epoch: Instant::now(), bell, events }
    }

    /// Handles the next event. False means that there is none up to `deadline`.
    #[inline]
    pub fn step(&mut self, deadline: Nanos) -> bool {
        self.answer_the_bell();
        let mut world = self.world.borrow_mut();
        let Some(event) = world.next_event(deadline) else { return false };
        match event {
            Event::Segment(id) => world.deliver_segment(id),
            Event::RetransmissionLimit(id) => world.give_up_if_due(id),
            Event::KeepAlive(id) => world.probe_if_idle(id),
            Event::Datagram(datagram) => world.deliver_datagram(&datagram),
            Event::Fault(action) => {
                drop(world);
                self.apply(action);
            }
            Event::Start(host) => {
                if world.machines[host].program == Program::StartsAt(world.now) {
                    drop(world);
                    self.start(host);
                }
            }
            // An alarm that an earlier one has replaced.
            Event::Alarm(host) if world.machines[host].alarm != world.now => {}
            Event::Turn(host) | Event::Alarm(host) | Event::Job(host) => {
                let now = world.now;
                let machine = &mut world.machines[host];
                let (stall, is_job) = (machine.stalled_until, matches!(event, Event::Job(_)));
                if machine.alarm == now && !is_job {
                    machine.alarm = NEVER;
                }
                if stall > now {
                    world.schedule(stall - now, if is_job { event } else { Event::Turn(host) });
                } else if !is_job {
                    drop(world);
                    self.turn(host);
                } else if machine.jobs.first().is_some_and(|(at, _)| *at <= now) {
                    let (_, job) = machine.jobs.remove(0);
                    drop(world);
                    current::run_now(job);
                }
            }
        }
        true
    }

    #[inline]
    fn answer_the_bell(&mut self) {
        let Some(rings) = self.bell.take() else { return };
        for (host, thread) in rings {
            let Some(process) = &mut self.hosts[host].process else { continue };
            process.has_rung = true;
            self.world.borrow_mut().wake(host, MICROSECOND);
            if thread != std::thread::current().id() {
                let error = super::unsupported("a thread other than through `spawn_blocking`");
                self.record(host, Err(error));
            }
        }
    }

    /// The host's process, made current, if it has one.
    #[inline]
    pub fn resume(&self, host: HostId) -> Option<&Process> {
        let process = self.hosts[host].process.as_ref()?;
        let mut world = self.world.borrow_mut();
        world.current = host;
        world.trace.set_time(world.now);
        process.resume(world.now);
        Some(process)
    }

    pub fn start_after(&mut self, host: HostId, delay: Nanos) {
        let mut world = self.world.borrow_mut();
        world.machines[host].program = Program::StartsAt(world.now + delay);
        world.schedule(delay, Event::Start(host));
    }

    fn start(&mut self, host: HostId) {
        let mut world = self.world.borrow_mut();
        world.machines[host].program = Program::Running;
        world.trace.fault(host, None, "starts", world.now);
        if !std::mem::replace(&mut world.machines[host].has_power, true) {
            world.review_connections();
        }
        drop(world);

        self.hosts[host].process = Some(Process::new(&self.world, host, self.epoch, &self.bell));
        let Host { main, origin, .. } = &self.hosts[host];
        match self.resume(host).map(|process| process.run_main(origin, main)) {
            Some(Ok(())) => self.plan(host, false),
            failed => {
                self.record(host, failed.unwrap_or(Ok(())));
                self.end(host, Program::Exiting);
            }
        }
    }

    #[inline]
    fn turn(&mut self, host: HostId) {
        // What happens during the turn need not ask for another, since `plan` looks afterwards.
        let is_running = self.resume(host).is_some();
        self.world.borrow_mut().machines[host].has_turn_coming = is_running;
        if let Some(process) = &self.hosts[host].process {
            let was_idle = process.turn(&self.world, &mut self.events);
            self.world.borrow_mut().machines[host].has_turn_coming = false;
            self.plan(host, was_idle);
        }
    }

    /// Schedules what is next for a host whose code has just run.
    #[inline]
    pub fn plan(&mut self, host: HostId, was_idle: bool) {
        let Some(process) = &mut self.hosts[host].process else { return };
        let (panics, next) = (process.take_panics(), process.next(was_idle));
        let mut world = self.world.borrow_mut();
        let now = world.now;
        let machine = &mut world.machines[host];
        match next {
            Next::Exit => {}
            Next::Sleep(wait) if machine.ready.is_empty() => {
                process.busy_turns = 0;
                if let Some(wait) = wait.filter(|wait| now.saturating_add(*wait) < machine.alarm) {
                    machine.alarm = now + wait;
                    world.schedule(wait, Event::Alarm(host));
                }
            }
            Next::Sleep(_) | Next::Turn => {
                process.busy_turns += 1;
                let cost = (process.busy_turns / FREE_TURNS).min(32).pow(2) * MICROSECOND;
                machine.has_turn_coming = true;
                world.schedule(cost.min(MILLISECOND), Event::Turn(host));
            }
        }
        drop(world);
        self.record(host, panics);
        if matches!(next, Next::Exit) {
            self.world.borrow().trace.fault(host, None, "ends", now);
            self.end(host, Program::Exiting);
        }
    }

    /// Ends a host's program, which is `Exiting` by itself or has been killed and is `Over`. Then
    /// its sockets close before its values are dropped, so that no `Drop` can say goodbye.
    pub fn end(&mut self, host: HostId, program: Program) {
        let mut world = self.world.borrow_mut();
        let machine = &mut world.machines[host];
        (machine.program, machine.stalled_until, machine.alarm) = (program, 0, NEVER);
        machine.has_turn_coming = false;
        let (jobs, _resolver) = (std::mem::take(&mut machine.jobs), machine.resolver.take());
        world.close_tcp_sockets(host);
        world.close_udp_sockets(host);
        drop(world);

        let _quiet = (program == Program::Over).then(super::quiet::keep_quiet);
        self.resume(host);
        for (_, job) in jobs {
            if program == Program::Exiting { current::run_now(job) } else { drop(job) }
        }
        let outcome = self.hosts[host].process.take().map_or(Ok(()), Process::end);
        self.record(host, outcome);
        self.world.borrow_mut().machines[host].program = Program::Over;
    }

    pub fn apply(&mut self, action: Action) {
        let mut world = self.world.borrow_mut();
        let now = world.now;
        // A random crash leaves alone a program that has finished, or is down already.
        if let Action::Kill { host, restarts_in: Some(_), .. } = action
            && world.machines[host].program != Program::Running
        {
            return;
        }
        world.record_fault(action);
        match action {
            Action::Cut(from, to) => {
                *world.partitions.entry((from, to)).or_default() += 1;
                world.review_connections();
            }
            Action::Mend(from, to) => {
                world.partitions.entry((from, to)).and_modify(|count| *count -= 1);
                world.partitions.retain(|_, count| *count > 0);
                world.review_connections();
            }
            Action::Reset(connection) => world.reset_connection(connection),
            Action::Kill { host, cuts_power, restarts_in } => {
                world.machines[host].has_power &= !cuts_power;
                drop(world);
                self.end(host, Program::Over);
                self.world.borrow_mut().review_connections();
                restarts_in.inspect(|delay| self.start_after(host, *delay));
            }
            Action::Stall(host, length) => {
                let until = &mut world.machines[host].stalled_until;
                *until = (*until).max(now.saturating_add(length));
            }
            Action::Skew(host, by) => {
                let skew = world.machines[host].skew.saturating_add(by);
                world.machines[host].skew = skew;
                self.hosts[host].process.as_ref().inspect(|process| process.set_skew(skew));
                world.wake(host, 0); // A timer for a date may be due now.
            }
        }
    }

    #[inline]
    fn record(&mut self, host: HostId, outcome: io::Result<()>) {
        if let (Err(error), None) = (outcome, &self.failure) {
            let name = &self.world.borrow().machines[host].name;
            self.failure = Some(explain(format_args!("host {name}"), error));
        }
    }
}
