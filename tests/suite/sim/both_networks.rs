//! One table of socket scenarios, which must end the same on Linux's loopback and in the simulator.
#![cfg(target_os = "linux")]

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::net::{self, Limits, Socket, UdpSocket};
use tidewheel::sim::Sim;
use tidewheel::{extend, set_timeout, set_timeout_at};

use crate::support::{MIB, Record, TestLoop, secs};

/// What the client does, in capitals, and what the server does. There is a second between two steps.
/// They are: listen for data, write, flood, end, destroy, reset, and set a time limit.
const STEPS: &str = "LWEDRlwedr";

/// More than any buffers hold.
const FLOOD: usize = 12 * MIB;

const TABLE: &[(&str, &str)] = &[
    ("a request and a reply", "LlWweE"),
    ("a half-close, and a reply after it", "LlWEwwe"),
    ("a close with nothing unread is an end", "Lld"),
    ("a close with bytes unread is a reset", "LWd"),
    ("bytes before a reset can still be read", "wrL"),
    ("a write to a closed peer breaks the pipe", "LdWW"),
    ("a reset after an end", "Ler"),
    ("a reset after both have ended", "Eer"),
    ("an end to a peer that has reset", "rE"),
    ("a flood into a reader that is late", "FlEe"),
    ("a flood into a peer that closes", "LFd"),
    ("a flood that is never read times out", "F"),
    ("a flood that is cut off by its writer", "FRl"),
    ("a silent peer times out", "LT"),
];

fn describe(error: &io::Error) -> String {
    let cause = std::iter::successors(Some(error as &dyn Error), |it| (*it).source()).last();
    let code = cause.and_then(|it| it.downcast_ref()).and_then(io::Error::raw_os_error);
    format!("{:?} {code:?}", error.kind())
}

/// Takes one side's steps. In the end, both sides read and end, so that all that is left shows.
fn play(socket: Socket, script: &str, is_client: bool, record: Record) {
    let (began, received) = (tidewheel::now() - extend::uptime(), Rc::new(Cell::new(0)));
    let (total, closes, has_flood) = (received.clone(), record.clone(), script.contains('F'));
    socket.set_allow_half_open(true);
    socket.set_limits(Limits { write_timeout: secs(20), ..Limits::default() });
    socket.on_close(move |error| {
        // How much of a flood gets through before a failure depends on the sizes of the buffers.
        let total = if has_flood && total.get() < FLOOD { total.get().min(1) } else { total.get() };
        let (second, error) = (extend::uptime().as_secs(), error.map(describe));
        let second = if has_flood { second / 50 * 50 } else { second };
        closes.push(format!("closed at {second} with {error:?} after {total} bytes"));
    });
    let is_listening = Rc::new(Cell::new(false));
    let last_steps = (100..).zip("LlEe".chars());
    for (second, step) in (1..).zip(script.chars()).chain(last_steps) {
        let (record, received, is_listening) =
            (record.clone(), received.clone(), is_listening.clone());
        let take_step = move || match step.to_ascii_lowercase() {
            'l' if is_listening.replace(true) => {}
            'l' => {
                socket.on_data(move |data| received.update(|total| total + data.len()));
                socket.on_end(record.note("end"));
            }
            'w' => record.push(socket.write("hello")),
            'f' => record.push(socket.write(vec![0; FLOOD])),
            'e' => socket.end(),
            'd' => socket.destroy(),
            'r' => socket.reset(),
            _ => {
                socket.set_timeout(secs(5));
                socket.on_timeout(move || socket.destroy());
            }
        };
        if step.is_uppercase() == is_client {
            set_timeout_at(began + secs(2 * second), take_step);
        }
    }
}

/// The two sides of a scenario. The server is given an address, and gives back its port.
struct Sides<S, C>(S, C);

impl<S, C> Sides<S, C>
where
    S: Fn(&str, Record) -> u16 + Clone + 'static,
    C: Fn(SocketAddr, Record) + Clone + 'static,
{
    fn on_loopback(&self) -> [Vec<String>; 2] {
        let (event_loop, records) = (TestLoop::new(), [Record::default(), Record::default()]);
        event_loop.enter(|| {
            let port = self.0("127.0.0.1:0", records[0].clone());
            self.1(([127, 0, 0, 1], port).into(), records[1].clone());
        });
        event_loop.run().unwrap();
        records.map(|record| record.all())
    }

    fn simulated(&self, seed: u64) -> [Vec<String>; 2] {
        let (mut sim, Self(server, client)) =
            (Sim::new(seed), Self(self.0.clone(), self.1.clone()));
        let port = Rc::new(Cell::new(0));
        let picked = port.clone();
        let records = [
            super::host(&mut sim, "server", move |record| picked.set(server("0.0.0.0:0", record))),
            super::host(&mut sim, "client", move |it| {
                client(([10, 0, 0, 1], port.get()).into(), it)
            }),
        ];
        sim.run().unwrap();
        records.map(|record| record.all())
    }

    #[track_caller]
    fn compare(&self, name: &str, seeds: std::ops::Range<u64>) {
        let real = self.on_loopback();
        assert!(!real.concat().is_empty());
        seeds.for_each(|seed| assert_eq!(self.simulated(seed), real, "{name}, with seed {seed}"));
    }
}

fn compare_script(name: &str, script: &str, seeds: std::ops::Range<u64>) {
    let (for_server, for_client): (Rc<str>, Rc<str>) = (script.into(), script.into());
    let server = move |address: &str, record: Record| {
        let (server, script) = (net::create_server(drop), for_server.clone());
        set_timeout(secs(1), move || drop(server.close_within(Duration::MAX)));
        server.on_connection(move |socket| play(socket, &script, false, record.clone()));
        server.listen(address).unwrap().local_addr().unwrap().port()
    };
    Sides(server, move |address, record| play(net::connect(address), &for_client, true, record))
        .compare(name, seeds);
}

#[test]
fn the_table_of_scenarios_ends_the_same() {
    for (name, script) in TABLE {
        compare_script(name, script, 0..if script.contains('F') { 2 } else { 20 });
    }
}

#[test]
fn so_does_every_sequence_of_four_steps_that_is_tried() {
    // The steps are the digits of a number. A stride that shares no factor with ten meets every pair.
    let stride = std::env::var_os("TIDEWHEEL_TEST_EVERY_SEQUENCE").map_or(37, |_| 1);
    for number in (0..10_000).step_by(stride) {
        let step = |digit: u8| char::from(STEPS.as_bytes()[usize::from(digit - b'0')]);
        let script: String = format!("{number:04}").bytes().map(step).collect();
        compare_script(&script, &script, number..number + 1);
    }
}

#[test]
fn a_closed_port_refuses_and_a_taken_one_is_in_use() {
    let server = |address: &str, record: Record| {
        let server = net::create_server(drop).listen(address).unwrap();
        let local = server.local_addr().unwrap();
        record.push(describe(&net::create_server(drop).listen(local).unwrap_err()));
        record.push(describe(&net::create_server(drop).listen("192.0.2.1:0").unwrap_err()));
        server.close();
        local.port()
    };
    let client = |address, record: Record| {
        let socket = net::connect(address);
        socket.on_close(move |error| {
            record.push(describe(error.unwrap()));
            record.push(error.unwrap().to_string().replace(&format!("{address}"), "ADDRESS"));
        });
    };
    Sides(server, client).compare("refused", 0..5);
}

#[test]
fn clients_beyond_the_cap_wait_in_the_backlog() {
    let server = |address: &str, _| {
        let server =
            net::create_server(|socket| _ = set_timeout(secs(2), move || socket.destroy()));
        set_timeout(secs(9), move || drop(server.close()));
        server.set_max_connections(1).listen(address).unwrap().local_addr().unwrap().port()
    };
    let client = |address, record: Record| {
        for _ in 0..3 {
            let (socket, record) = (net::connect(address), record.clone());
            socket.on_connect(record.note("connected"));
            socket.on_end(move || record.push(extend::uptime().as_secs()));
        }
    };
    Sides(server, client).compare("backlog", 0..20);
}

#[test]
fn datagrams_keep_their_bounds() {
    let server = |address: &str, record: Record| {
        let socket = UdpSocket::bind(address).unwrap();
        let local = socket.local_addr().unwrap();
        record.push(describe(&UdpSocket::bind(local).unwrap_err()));
        socket.on_message(move |message, from| drop(socket.send_to(message, from)));
        set_timeout(secs(9), move || drop(socket.close()));
        local.port()
    };
    let client = |address: SocketAddr, record: Record| {
        let local = if address.ip().is_loopback() { "127.0.0.1:0" } else { "0.0.0.0:0" };
        let socket = UdpSocket::bind(local).unwrap();
        for length in [0, 1, 65_507, 65_508] {
            let record = record.clone();
            let sent = socket.send_to(vec![0; length], address);
            sent.then(move |sent| record.push(format!("{:?}", sent.as_ref().map_err(describe))));
        }
        socket.on_message(move |message, from| {
            record.push(format!("{} {}", message.len(), from == address))
        });
        set_timeout(secs(9), move || drop(socket.close()));
    };
    Sides(server, client).compare("datagrams", 0..5);
}
