use std::io;
use std::panic::Location;
use std::thread::sleep;

use tidewheel::{Watcher, callback_scope, http, inspect, net, next_tick, set_immediate, stream};

use crate::support::{Example, Peer, TestLoop, logged, ms};

fn blamed(line: u32) -> usize {
    logged(&format!("registered at {}:{line}:", file!()))
}

#[test]
fn a_slow_callback_among_quick_ones_is_logged_with_its_line() {
    let event_loop = TestLoop::new();
    (0..100).for_each(|_| _ = set_immediate(|| {}));
    let line = line!() + 1;
    set_immediate(|| sleep(inspect::SLOW_CALLBACK));
    (0..100).for_each(|_| _ = set_immediate(|| {}));
    event_loop.run().unwrap();
    assert_eq!(blamed(line), 1);
    assert_eq!(logged(&format!("{line}:5 blocked the loop for ")), 1);
}

#[test]
fn a_slow_tick_or_handler_is_blamed_and_not_what_called_it() {
    let event_loop = TestLoop::new();
    inspect::set_slow_callback_limit(ms(10));
    let line = line!() + 1;
    let slow_tick = || next_tick(|| sleep(ms(10)));
    let server = http::create_server(|_, res| res.end(format!("{:?}", sleep(ms(10)))));
    set_immediate(slow_tick);
    Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr()).get("/");
    assert_eq!(blamed(line), 1);
    assert!(blamed(line + 1) >= 1);
}

#[test]
fn a_slow_transport_is_blamed_and_not_the_callback_before_it() {
    struct Slow;

    impl stream::Transport for Slow {
        fn open(&mut self, _: Watcher) -> io::Result<()> {
            Ok(())
        }

        fn close(&mut self, _: Watcher) {}

        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::WouldBlock.into())
        }

        fn write(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
            sleep(ms(10));
            Ok(parts[0].len())
        }

        fn shutdown(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let event_loop = TestLoop::new();
    inspect::set_slow_callback_limit(ms(10));
    let line = line!() + 1;
    let socket = net::Socket::new(Slow).unref();
    set_immediate(move || _ = socket.write("x"));
    event_loop.run().unwrap();
    assert!(blamed(line) >= 1);
}

#[test]
fn time_after_an_inner_scope_belongs_to_the_outer_one() {
    let event_loop = TestLoop::new();
    inspect::set_slow_callback_limit(ms(10));
    let line = line!() + 1;
    set_immediate(|| {
        callback_scope(Location::caller(), || {});
        sleep(ms(10));
    });
    event_loop.run().unwrap();
    assert!(blamed(line) >= 1);
}

#[test]
fn neither_the_main_script_nor_time_between_turns_is_slow() {
    let event_loop = TestLoop::new();
    event_loop.enter(|| {
        sleep(inspect::SLOW_CALLBACK);
        set_immediate(|| _ = set_immediate(|| {}));
    });
    event_loop.step();
    inspect::set_slow_callback_limit(ms(300));
    sleep(ms(300));
    event_loop.step();
    assert_eq!(logged("blocked the loop"), 0);
}

#[test]
fn the_watchdog_names_an_endless_chain_of_ticks() {
    let (event_loop, mut example) = (TestLoop::new(), Example::start("blocking", &[]));
    let mut peer = Peer::connect(&event_loop, example.address);
    peer.send("GET /ticks HTTP/1.0\r\n\r\n");
    let source = include_str!("../../../examples/blocking.rs");
    let line = source.lines().position(|line| line.contains("next_tick(")).unwrap() + 1;
    let report =
        std::iter::repeat_with(|| example.next_log_line()).find(|line| line.contains("watchdog"));
    let report = report.unwrap();
    assert!(report.contains("ticks or microtasks have been queuing each other"), "{report}");
    assert!(report.contains(&format!("examples/blocking.rs:{line}:")), "{report}");
}

#[test]
fn work_on_the_pool_holds_up_nobody_and_the_watchdog_stays_quiet() {
    let (event_loop, example) = (TestLoop::new(), Example::start("blocking", &[]));
    let mut slow = Peer::connect(&event_loop, example.address);
    slow.send("GET /pool HTTP/1.0\r\n\r\n");
    assert!(Peer::connect(&event_loop, example.address).get("/load").text().contains("lag"));
    slow.expect_silence();
    assert!(slow.reply().text().starts_with("went round"));
    assert!(!example.stop().concat().contains("the loop is blocked"));
}
