//! Repeating a run, checking that it repeats, and finding, shrinking and replaying a failure.

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::io;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tidewheel::net::{self, UdpSocket};
use tidewheel::sim::{self, Fault, Sim};
use tidewheel::{extend, set_immediate, set_interval, set_timeout, sleep, spawn, timeout};

use super::{echo, host};
use crate::support::{ms, secs};

/// Sends twenty lines, one at a time, and connects again after a failure. Returns how many there were.
fn retrying_client(sim: &mut Sim) -> io::Result<u32> {
    let failures = Rc::new(Cell::new(0));
    let count = failures.clone();
    sim.host("server", echo);
    host(sim, "client", move |_| {
        let count = count.clone();
        spawn(async move {
            let mut socket = net::connect("server:7");
            for _ in 0..20 {
                loop {
                    socket.on_close(|_| {});
                    socket.write([extend::random() as u8]);
                    if let Ok(Ok(Some(_))) = timeout(secs(1), socket.next_chunk()).await {
                        break;
                    }
                    socket.destroy();
                    count.update(|count| count + 1);
                    sleep(secs(120)).await;
                    socket = net::connect("server:7");
                }
            }
            socket.destroy();
        });
    });
    sim.random_faults(Fault::ALL);
    sim.run_until_done("client")?;
    Ok(failures.get())
}

pub fn digest_of(seed: u64, scenario: impl Fn(&mut Sim) -> io::Result<()>) -> u64 {
    let mut sim = Sim::new(seed);
    scenario(&mut sim).unwrap();
    sim.digest()
}

/// Fails unless another process, which runs the current test, has the same `digests`.
pub fn compare_with_another_process(digests: &[u64]) {
    const MARK: &str = "TIDEWHEEL_TEST_DIGESTS";
    let digests = format!("{digests:x?}");
    if let Ok(expected) = std::env::var(MARK) {
        return assert_eq!(digests, expected);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    // A simulated host must take no notice of these.
    command.env("http_proxy", "proxy:1").env("https_proxy", "proxy:1");
    let printed = String::from_utf8(command.env(MARK, digests).output().unwrap().stdout).unwrap();
    assert!(printed.contains("1 passed"), "{printed}");
}

#[test]
fn a_seed_gives_one_run_in_any_process_and_each_seed_another() {
    let digests =
        || Vec::from_iter((0..40).map(|seed| digest_of(seed, |it| retrying_client(it).map(drop))));
    assert_eq!(digests(), digests());
    assert_eq!(BTreeSet::from_iter(digests()).len(), 40);
    compare_with_another_process(&digests());
}

#[test]
fn the_digest_depends_on_the_bytes_and_on_the_faults() {
    let digest = |text: &'static str, partitions| {
        digest_of(0, |sim| {
            sim.host("server", echo);
            host(sim, "client", move |_| _ = net::connect("server:7").write(text));
            sim.run_for(secs(1))?;
            (0..partitions).for_each(|_| sim.partition("server", "client"));
            Ok(())
        })
    };
    assert_eq!(BTreeSet::from([digest("a", 0), digest("b", 0), digest("a", 1)]).len(), 3);
}

#[test]
fn every_kind_of_random_fault_happens_and_none_to_a_host_that_is_spared() {
    let mut faults = String::new();
    let explored = sim::explore(0..200, |sim| {
        host(sim, "beacon", |_| {
            let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
            set_interval(secs(1), move |_| drop(socket.send_to("here", "10.0.0.2:1")));
        });
        sim.spare("beacon");
        sim.set_max_faults(5);
        retrying_client(sim)?;
        assert!(sim.faults().len() <= 5);
        faults += &sim.faults().join("\n");
        Ok(())
    });
    explored.unwrap();
    let kinds = "cut off,cannot reach,reset,crashes,its power,stalls,clock,is lost,twice,held back";
    assert_eq!(kinds.split(',').find(|kind| !faults.contains(kind)), None);
    assert!(!["beacon crashes", "beacon stalls", "beacon's"].iter().any(|it| faults.contains(it)));
}

fn fails_after_two_failures(sim: &mut Sim) -> io::Result<()> {
    assert!(retrying_client(sim)? < 2, "it failed twice");
    Ok(())
}

#[test]
fn a_failure_is_shrunk_to_the_faults_that_it_takes_and_replays() {
    for first_seed in [0, 100, 200, 300, 400] {
        let failure = sim::explore(first_seed..9999, fails_after_two_failures).unwrap_err();
        assert_eq!((&*failure.message, failure.faults.len()), ("it failed twice", 2), "{failure}");
        let again = sim::replay(&failure.replay, fails_after_two_failures).unwrap_err();
        assert_eq!((again.seed, again.faults), (failure.seed, failure.faults));
        sim::replay(&format!("{}:none", failure.seed), fails_after_two_failures).unwrap();
        sim::replay(&failure.seed.to_string(), fails_after_two_failures).unwrap_err();
    }
    let refused = sim::replay("7:1.2", |_| Ok(())).unwrap_err();
    assert!(refused.to_string().contains("neither a seed nor a code"));
}

#[cfg(unix)]
#[test]
fn the_printed_command_makes_that_one_run() {
    let mut runs = 0;
    let scenario = |sim: &mut Sim| (runs += 1, fails_after_two_failures(sim)).1;
    let printed = sim::explore(0..9999, scenario).unwrap_err().to_string();
    if std::env::var_os("TIDEWHEEL_REPLAY").is_some() {
        return assert_eq!(runs, 1);
    }
    let output = Command::new("sh").args(["-c", printed.lines().last().unwrap()]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{printed}");
}

/// The self-check's complaint about a client whose timer runs `callback`, and that timer's place.
fn complaint_about(callback: impl Fn(net::Socket) + Copy + 'static) -> (String, String) {
    let scenario = |sim: &mut Sim| {
        sim.host("server", echo);
        host(sim, "client", move |_| {
            let socket = net::connect("server:7");
            set_timeout(secs(1), move || callback(socket));
        });
        sim.run_for(secs(5))
    };
    let place = format!("timer registered at {}:{}:", file!(), line!() - 4);
    (sim::self_check(0, scenario).err().map(|it| it.to_string()).unwrap_or_default(), place)
}

#[test]
fn the_self_check_names_the_first_callback_that_differs() {
    assert_eq!(complaint_about(|socket| _ = socket.write(extend::random().to_string())).0, "");

    let (complaint, place) = complaint_about(|socket| {
        socket.write(Vec::from_iter(HashSet::<u8>::from_iter(0..100)));
    });
    assert!(complaint.contains(&format!("other bytes were sent after the {place}")), "{complaint}");

    let (complaint, place) = complaint_about(|_| {
        let began = Instant::now();
        std::thread::sleep(Duration::from_micros(50));
        _ = [set_timeout(began.elapsed(), || {}), set_timeout(began.elapsed() + ms(1), || {})];
    });
    let line = format!("one ran the timer registered at {}:{}:", file!(), line!() - 2);
    assert!(complaint.contains(&line) && complaint.contains(&place), "{complaint}");
}

#[test]
fn a_failure_that_does_not_repeat_is_said_not_to() {
    let mut runs = 0;
    let failure = sim::explore(0..1, |sim| {
        runs += 1;
        host(sim, "host", move |_| (0..runs).for_each(|_| _ = set_immediate(|| {})));
        sim.run()?;
        if runs == 1 { Err(io::Error::other("only once")) } else { Ok(()) }
    });
    let printed = failure.unwrap_err().to_string();
    let parts = ["only once", "did not fail again", "the immediate registered at"];
    assert!(parts.iter().all(|part| printed.contains(part)), "{printed}");
}

#[cfg(feature = "fetch")]
#[test]
fn the_example_passes_on_loopback_and_loses_an_update_to_one_fault() {
    let output = crate::support::example_command("lost_update").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let parts = ["20 runs pass", "the counter is 9, not 10", "It takes 1 fault", "200 seeds pass"];
    assert!(parts.iter().all(|part| printed.contains(part)), "{printed}");
}
