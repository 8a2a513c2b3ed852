//! Each fault, by script.

use std::time::SystemTime;

use tidewheel::net::{self, Socket, UdpSocket};
use tidewheel::sim::Sim;
use tidewheel::{extend, now, set_interval, set_timeout, set_timeout_at_date};

use super::{echo, follow, host};
use crate::support::{MIB, OnDrop, Record, ms, pattern, secs};

/// A client that has been connected to an echo server for a second.
fn connected(seed: u64) -> (Sim, Socket, Record) {
    let mut sim = Sim::new(seed);
    sim.host("server", echo);
    let record = host(&mut sim, "client", |_| _ = set_timeout(secs(9999), || {}));
    sim.run_for(ms(0)).unwrap();
    let socket = sim.enter("client", || net::connect("server:7"));
    sim.enter("client", || follow(socket, &record));
    sim.run_for(secs(1)).unwrap();
    (sim, socket, record)
}

#[test]
fn a_partition_delays_bytes_and_loses_none() {
    for seed in 0..20 {
        let (mut sim, socket, record) = connected(seed);
        sim.partition("client", "server");
        for line in ["one\n", "two\n"] {
            sim.enter("client", || socket.write(line));
            sim.run_for(secs(100)).unwrap();
        }
        assert_eq!(record.len(), 0);
        sim.heal("server", "client");
        sim.enter("client", || socket.write("three\n"));
        sim.run_for(ms(250)).unwrap();
        assert_eq!(record.all(), ["one", "two", "three"]);
        sim.run_for(secs(2000)).unwrap();
        assert_eq!(record.len(), 3);
    }
}

#[test]
fn a_long_partition_ends_in_the_timeouts_of_linux() {
    let (mut sim, writing, record) = connected(0);
    let [probing, silent] = [(); 2].map(|()| sim.enter("client", || net::connect("server:7")));
    sim.run_for(ms(100)).unwrap();
    sim.partition("client", "server");
    sim.enter("client", || {
        writing.write("hello?\n");
        probing.set_no_delay(false).and(probing.set_keep_alive(Some(secs(10)))).unwrap();
        [probing, silent, net::connect("server:7")].iter().for_each(|it| follow(*it, &record));
    });
    sim.run_for(secs(3000)).unwrap();
    assert_eq!(record.all(), ["TimedOut at 127", "TimedOut at 685", "TimedOut at 925"]);
}

#[test]
fn a_one_way_partition_lets_the_other_way_through() {
    let mut sim = Sim::new(0);
    let [deaf, other] = [("deaf", "other:1"), ("other", "deaf:1")].map(|(name, peer)| {
        host(&mut sim, name, move |record| {
            net::create_server(move |it| follow(it, &record)).listen("0.0.0.0:1").unwrap();
            let socket = net::connect(peer);
            set_timeout(secs(2), move || _ = socket.write("heard\n"));
        })
    });
    sim.run_for(secs(1)).unwrap();
    sim.partition_one_way("other", "deaf");
    sim.run_for(secs(9)).unwrap();
    assert_eq!((deaf.count("heard"), other.count("heard")), (0, 1));
}

#[test]
fn a_reset_reaches_both_ends_and_loses_what_was_under_way() {
    let (mut sim, socket, record) = connected(0);
    sim.enter("client", || socket.write("lost\n"));
    sim.reset("server", "client");
    sim.run_for(secs(1)).unwrap();
    assert_eq!(record.all(), ["ConnectionReset at 1"]);
    assert_eq!(sim.handles("server").unwrap().len(), 1);
}

#[test]
fn a_crash_says_no_goodbye_and_a_restart_runs_the_script_again() {
    let mut sim = Sim::new(0);
    let server = host(&mut sim, "server", |record| {
        record.push("started");
        let server = net::create_server(move |socket| {
            socket.write("hello\n");
            follow(socket, &record);
            let goodbye = OnDrop(move || _ = (socket.write("bye\n"), net::connect("10.0.0.2:1")));
            set_timeout(secs(99), move || drop(goodbye));
        });
        server.listen("0.0.0.0:1").unwrap();
    });
    let client = host(&mut sim, "client", |record| {
        net::create_server(|_| panic!("a dead host has called")).listen("0.0.0.0:1").unwrap();
        follow(net::connect("server:1"), &record);
        set_interval(secs(2), move |_| follow(net::connect("server:1"), &record));
    });
    sim.run_for(secs(1)).unwrap();
    sim.crash("server");
    sim.run_for(secs(2)).unwrap();
    sim.restart("server");
    sim.run_for(secs(2)).unwrap();
    assert_eq!(client.all(), ["hello", "end", "closed at 1", "ConnectionRefused at 0", "hello"]);
    assert_eq!(server.all(), ["started", "started"]);
}

#[test]
fn a_loss_of_power_is_silent_until_the_restart() {
    for length in [1, 4 * MIB] {
        let (mut sim, socket, record) = connected(0);
        sim.stall("server", secs(9));
        sim.enter("client", || socket.write(pattern(length - 1)));
        sim.run_for(secs(1)).unwrap();
        sim.cut_power("server");
        sim.enter("client", || {
            socket.write("?");
            let knocking = net::connect("server:7");
            knocking.write("back\n");
            set_timeout(secs(15), move || follow(knocking, &Record::default()));
            knocking.on_connect(record.note("connected"));
        });
        sim.run_for(secs(10)).unwrap();
        assert_eq!(record.len(), 0);
        sim.restart("server");
        sim.run_for(secs(1)).unwrap();
        assert!(
            record.has("ConnectionReset at 12") && record.has("connected"),
            "{:?}",
            record.all()
        );
    }
}

#[test]
fn a_connect_whose_answer_is_lost_with_the_power_still_ends() {
    for (restarts, kind) in [(true, "ConnectionRefused"), (false, "TimedOut")] {
        let (mut sim, latency) = (Sim::new(0), std::time::Duration::from_millis(10));
        sim.set_latency(latency..=latency);
        host(&mut sim, "server", |_| _ = set_timeout(secs(2000), || {}));
        let client = host(&mut sim, "client", |record| follow(net::connect("server:1"), &record));
        sim.run_for(latency * 3 / 2).unwrap();
        sim.cut_power("server");
        if restarts {
            sim.restart("server");
        }
        sim.run_for(secs(200)).unwrap();
        assert!(client.all().concat().starts_with(kind), "{:?}", client.all());
    }
}

#[test]
fn a_stalled_host_runs_nothing_while_its_kernel_accepts() {
    let (mut sim, socket, record) = connected(0);
    sim.enter("server", || set_timeout(secs(1), record.note("timer")));
    sim.stall("server", secs(10));
    sim.enter("client", || {
        socket.write("echo\n");
        net::connect("server:7").on_connect(record.note("connected"));
    });
    sim.run_for(ms(9999)).unwrap();
    assert_eq!(record.all(), ["connected"]);
    sim.run_for(ms(50)).unwrap();
    assert_eq!(record.all(), ["connected", "timer", "echo"]);
}

#[test]
fn skew_moves_one_hosts_dates_and_none_of_its_timeouts() {
    let mut sim = Sim::new(0);
    let [ahead, behind] = ["ahead", "behind"].map(|name| {
        host(&mut sim, name, |record| {
            let (began, timeout) = (now(), record.clone());
            assert_eq!(extend::date(), SystemTime::UNIX_EPOCH + secs(1_893_456_000));
            set_timeout(secs(50), move || timeout.push((now() - began).as_secs()));
            let date = extend::date() + secs(100);
            set_timeout_at_date(date, move || record.push((now() - began).as_secs()));
        })
    });
    sim.run_for(secs(1)).unwrap();
    sim.set_clock_forward("ahead", secs(70));
    sim.set_clock_back("behind", secs(70));
    sim.run().unwrap();
    assert_eq!([ahead.all(), behind.all()], [["30", "50"], ["50", "170"]]);
}

#[cfg(unix)]
#[test]
fn a_signal_reaches_its_listener_and_without_one_kills() {
    use tidewheel::process::{Signal, on_signal};

    let (mut sim, _, client) = connected(0);
    let heard = Record::default();
    let note = heard.note("heard");
    sim.enter("server", || on_signal(Signal::TERM, move |it| (note(), it.cancel()).1).unwrap());
    for (signal, survives) in [(Signal::WINCH, true), (Signal::TERM, true), (Signal::TERM, false)] {
        sim.signal("server", signal);
        sim.run_for(secs(1)).unwrap();
        assert_eq!(sim.is_running("server"), survives);
    }
    assert_eq!((heard.len(), client.has("end")), (1, true));
}

#[test]
fn clients_that_were_yet_to_be_accepted_are_reset_by_a_crash_and_not_by_a_loss_of_power() {
    for (cuts_power, resets) in [(false, 1), (true, 0)] {
        let (mut sim, _, record) = connected(0);
        sim.stall("server", secs(100));
        sim.enter("client", || follow(net::connect("server:7"), &record));
        sim.run_for(secs(1)).unwrap();
        if cuts_power {
            sim.cut_power("server")
        } else {
            sim.crash("server")
        }
        sim.run_for(secs(1)).unwrap();
        assert_eq!(record.count("ConnectionReset at 1"), resets);
    }
}

#[test]
fn a_crash_ends_a_stall() {
    let (mut sim, socket, record) = connected(0);
    sim.stall("server", secs(100));
    sim.enter("client", || socket.write("lost\n"));
    sim.run_for(secs(1)).unwrap();
    sim.restart("server");
    sim.run_for(secs(1)).unwrap();
    let again = sim.enter("client", || net::connect("server:7"));
    sim.enter("client", || (follow(again, &record), again.write("echo\n")));
    sim.run_for(secs(1)).unwrap();
    assert_eq!(record.all(), ["ConnectionReset at 2", "echo"]);
}

fn datagrams_received(set_up: impl Fn(&mut Sim)) -> Vec<u8> {
    let mut sim = Sim::new(0);
    let received = host(&mut sim, "to", |record| {
        UdpSocket::bind("0.0.0.0:1").unwrap().on_message(move |bytes, _| record.push(bytes[0]));
    });
    host(&mut sim, "from", |_| {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        (0..100).for_each(|number| socket.send_to([number], "10.0.0.1:1").then(Result::unwrap));
    });
    set_up(&mut sim);
    sim.run_for(secs(1)).unwrap();
    received.all().iter().map(|number| number.parse().unwrap()).collect()
}

#[test]
fn datagrams_are_lost_doubled_and_reordered_only_on_request() {
    assert_eq!(datagrams_received(|_| {}), Vec::from_iter(0..100));
    assert_eq!(datagrams_received(|sim| sim.partition("to", "from")), [0; 0]);
    let some = datagrams_received(|sim| sim.lose_datagrams(0.5));
    assert!(some.is_sorted() && (30..70).contains(&some.len()));
    assert_eq!(datagrams_received(|sim| sim.double_datagrams(1.0)).len(), 200);
    let mixed = datagrams_received(|sim| sim.reorder_datagrams(0.2));
    assert!(!mixed.is_sorted() && mixed.len() == 100);
}

#[test]
fn a_broadcast_reaches_all_hosts_and_a_multicast_its_members() {
    let mut sim = Sim::new(0);
    let [member, other] = [("member", true), ("other", false)].map(|(name, joins)| {
        host(&mut sim, name, move |record| {
            let socket = UdpSocket::bind_shared("0.0.0.0:5353").unwrap();
            if joins {
                socket.join_multicast_v4([224, 0, 0, 251].into(), [0; 4].into()).unwrap();
            }
            socket.on_message(move |bytes, from| record.push(format!("{} {from}", bytes[0])));
        })
    });
    let sent = host(&mut sim, "sender", |record| {
        let socket = UdpSocket::bind("0.0.0.0:9").unwrap();
        socket.send_to([0], "255.255.255.255:5353").then(move |it| record.push(it.is_ok()));
        socket.set_broadcast(true).unwrap();
        socket.send_to([1], "255.255.255.255:5353").then(Result::unwrap);
        socket.send_to([2], "224.0.0.251:5353").then(Result::unwrap);
    });
    sim.run_for(secs(1)).unwrap();
    assert_eq!(member.all(), ["1 10.0.0.3:9", "2 10.0.0.3:9"]);
    assert_eq!([other.all(), sent.all()], [["1 10.0.0.3:9"], ["false"]]);
}
