//! Three chat processes and a stand-in for Redis on a simulated network, with faults at random.
//!
//! Each process has one user, on the same host, who talks steadily and records all that is shown. A
//! line that does not reach a user must be accounted for at both ends.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use chat_rooms::{Chat, Options};
use clap::Parser;
use redis_link::stand_in::pub_sub_server;
use tidewheel::extend::date;
use tidewheel::sim::{self, Fault, Sim};
use tidewheel::{net, set_interval};

const HOSTS: [&str; 3] = ["ebb", "flow", "neap"];
const TALK_INTERVAL: Duration = Duration::from_millis(1300);
const TIME_WITH_FAULTS: Duration = Duration::from_secs(30);
/// A process may go on sending for 7 s before it finds itself deaf, and is given up 9 s after that.
const NOTICE_LIMIT: Duration = Duration::from_secs(16);
/// The longest random fault, and then time to reconnect and to meet.
const RECOVERY: Duration = Duration::from_secs(100 + 30);

/// One user's stay, which ends if the host crashes.
struct Visit {
    nickname: String,
    socket: net::Socket,
    said: Vec<(SystemTime, String)>,
    shown: Vec<(SystemTime, String)>,
    began: SystemTime,
    last_alive: SystemTime,
}

impl Visit {
    fn say(&mut self) {
        let text = self.said.len().to_string();
        self.socket.write(format!("{text}\n"));
        self.said.push((date(), format!("<{}> {text}", self.nickname)));
    }

    fn has_seen(&self, line: &str) -> bool {
        self.shown.iter().any(|(_, shown)| shown == line)
    }

    /// Whether the user has reason to doubt a line of that time: by then, or soon after, the notices
    /// said that not all servers were in touch, or the connection ended.
    fn is_warned(&self, said_at: SystemTime, notice_limit: Duration) -> bool {
        let (mut in_touch, deadline) = (0_usize, said_at + notice_limit);
        for (time, line) in self.shown.iter().take_while(|(time, _)| *time <= deadline) {
            let is_cut_off = line.starts_with("* This server is cut off");
            let has_lost_one = line.starts_with("* Lost touch");
            if *time >= said_at {
                if is_cut_off || has_lost_one {
                    return true;
                }
            } else if is_cut_off {
                in_touch = 0;
            } else if has_lost_one {
                in_touch -= 1;
            } else if line.starts_with("* In touch") {
                in_touch += 1;
            }
        }
        in_touch < HOSTS.len() - 1 || self.last_alive < deadline
    }
}

#[derive(Default)]
struct Record {
    visits: Vec<Visit>,
    is_quiet: bool,
}

fn start_host(host: &str, record: &Rc<RefCell<Record>>) -> io::Result<()> {
    let index = record.borrow().visits.len();
    let options = Options::parse_from(["chat-rooms", "--redis", "redis://redis"]);
    let socket = net::connect(Chat::start(&options, index as u64)?.terminal_address);
    let nickname = format!("{host}{index}");
    socket.write(format!("{nickname}\n"));
    let (said, shown) = (Vec::new(), Vec::new());
    let visit = Visit { nickname, socket, said, shown, began: date(), last_alive: date() };
    record.borrow_mut().visits.push(visit);

    let (hearing, talking) = (Rc::clone(record), Rc::clone(record));
    socket.on_line(move |line| {
        hearing.borrow_mut().visits[index].shown.push((date(), line.text().into()));
    });
    set_interval(TALK_INTERVAL, move |_| {
        let Record { visits, is_quiet } = &mut *talking.borrow_mut();
        visits[index].last_alive = date();
        if !*is_quiet {
            visits[index].say();
        }
    });
    Ok(())
}

/// Returns how many times a line reached another user, and how many times one did not.
fn check_lines(visits: &[Visit], notice_limit: Duration) -> (usize, usize) {
    let (mut delivered, mut missed) = (0, 0);
    for (speaker, listener) in visits.iter().flat_map(|one| visits.iter().map(move |it| (one, it)))
    {
        let prefix = format!("<{}> ", speaker.nickname);
        let heard = listener.shown.iter().filter_map(|(_, line)| line.strip_prefix(&prefix));
        let numbers: Vec<usize> = heard.map(|number| number.parse().unwrap()).collect();
        assert!(numbers.is_sorted_by(|a, b| a < b), "doubled or out of order: {numbers:?}");
        delivered += numbers.len();

        let stay = listener.began..=listener.last_alive;
        for (time, line) in speaker.said.iter().filter(|(time, _)| stay.contains(time)) {
            if speaker.nickname != listener.nickname && !listener.has_seen(line) {
                missed += 1;
                for user in [speaker, listener] {
                    let (to, unwarned) = (&listener.nickname, &user.nickname);
                    let is_warned = user.is_warned(*time, notice_limit);
                    assert!(is_warned, "{line:?} did not reach {to}, and {unwarned} was not told");
                }
            }
        }
    }
    (delivered, missed)
}

/// Once the faults are over, all three are listed everywhere, and hear each other.
fn check_recovery(sim: &mut Sim, record: &RefCell<Record>) -> io::Result<()> {
    let latest = HOSTS.map(|host| {
        let visits = &record.borrow().visits;
        visits.iter().rposition(|visit| visit.nickname.starts_with(host)).unwrap()
    });
    for (host, index) in HOSTS.into_iter().zip(latest) {
        sim.enter(host, || {
            let visit = &mut record.borrow_mut().visits[index];
            visit.say();
            visit.socket.write("/who\n");
        });
    }
    sim.run_for(2 * TALK_INTERVAL)?;
    let record = record.borrow();
    let users = latest.map(|index| &record.visits[index]);
    let everyone = format!("* In lobby: {}", users.map(|user| &*user.nickname).join(", "));
    for user in users {
        assert!(user.has_seen(&everyone), "{} was not shown {everyone:?}", user.nickname);
        let last_words = users.iter().filter(|it| user.has_seen(&it.said.last().unwrap().1));
        assert_eq!(last_words.count(), HOSTS.len() - 1, "as heard by {}", user.nickname);
    }
    Ok(())
}

fn explore(seeds: std::ops::Range<u64>, faults: &[Fault], notice_limit: Duration) {
    let (mut delivered, mut missed) = (0, 0);
    let outcome = sim::explore(seeds, |sim| {
        let record = Rc::<RefCell<Record>>::default();
        // Slower than loopback, so that each user is logged in before the first notice.
        sim.set_latency(Duration::from_millis(1)..=Duration::from_millis(20));
        sim.host("redis", || pub_sub_server().listen("0.0.0.0:6379").map(drop));
        for host in HOSTS {
            let record = Rc::clone(&record);
            sim.host(host, move || start_host(host, &record));
        }
        sim.run_for(Duration::from_secs(1))?;
        sim.random_faults(faults);
        sim.run_for(TIME_WITH_FAULTS)?;
        sim.random_faults(&[]);
        record.borrow_mut().is_quiet = true;
        sim.run_for(RECOVERY)?;

        let counts = check_lines(&record.borrow().visits, notice_limit);
        (delivered, missed) = (delivered + counts.0, missed + counts.1);
        check_recovery(sim, &record)
    });
    outcome.unwrap();
    println!("{delivered} delivered, {missed} missed and announced");
    assert!(delivered > 0 && missed > 0, "the faults were too harsh or too mild to prove anything");
}

#[test]
fn a_line_is_delivered_or_its_loss_is_announced_soon() {
    use Fault::{Crash, OneWayPartition, Partition, PowerLoss, Reset};
    explore(0..200, &[Partition, OneWayPartition, Reset, Crash, PowerLoss], NOTICE_LIMIT);
}

/// A stalled process can tell its user nothing until it runs again.
#[test]
fn after_a_stall_a_loss_is_announced_in_the_end() {
    explore(
        200..300,
        &[Fault::Stall, Fault::Partition, Fault::Reset],
        RECOVERY - TALK_INTERVAL * 2,
    );
}
