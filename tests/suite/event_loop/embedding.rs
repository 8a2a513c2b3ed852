use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::{EventLoop, net, set_timeout, spawn_blocking};

use crate::support::{PATIENCE, Record, ms};

#[test]
#[allow(unsafe_code, reason = "std has no poll(2)")]
fn another_loop_can_drive_this_one() {
    let (event_loop, record) = (EventLoop::new().unwrap(), Record::default());
    let server = net::create_server(|socket| socket.end()).unref().listen("127.0.0.1:0").unwrap();
    let seen = record.clone();
    set_timeout(ms(5), move || {
        seen.push("timer");
        spawn_blocking(|| ()).then(move |_| {
            seen.push("thread");
            net::connect(server.local_addr().unwrap()).on_end(seen.note("socket"));
        });
    });
    let mut turns = 0;
    while event_loop.turn(Some(Duration::ZERO)).unwrap() {
        let mut watched =
            libc::pollfd { fd: event_loop.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let timeout = event_loop.next_timeout().unwrap_or(PATIENCE).min(PATIENCE);
        // SAFETY: it is given one valid entry.
        let ready =
            unsafe { libc::poll(&mut watched, 1, timeout.as_micros().div_ceil(1000) as i32) };
        assert!(ready == 1 || timeout < PATIENCE, "the descriptor never became readable");
        turns += 1;
    }
    assert_eq!(record.all(), ["timer", "thread", "socket"]);
    assert!(turns < 50, "it spins: {turns} turns");
}

#[test]
#[allow(unsafe_code, reason = "std has no poll(2)")]
fn a_job_makes_the_descriptor_readable_however_the_loop_was_last_driven() {
    let event_loop = EventLoop::new().unwrap();
    let remote = event_loop.remote();
    event_loop.block_on(spawn_blocking(|| std::thread::sleep(ms(1)))).unwrap().unwrap();
    remote.execute(|| {}).unwrap();
    let mut watched = libc::pollfd { fd: event_loop.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given one valid entry.
    assert_eq!(unsafe { libc::poll(&mut watched, 1, 0) }, 1);
}

#[test]
fn asking_for_the_timeout_in_a_callback_lets_no_timer_join_the_batch() {
    let event_loop = Rc::new(EventLoop::new().unwrap());
    let (inner, record, past) = (Rc::clone(&event_loop), Record::default(), tidewheel::now());
    let next_turn = record.note("next turn");
    set_timeout(Duration::ZERO, move || {
        tidewheel::set_timeout_at(past, next_turn);
        inner.next_timeout();
    });
    for expected in [0, 1] {
        event_loop.turn(Some(Duration::ZERO)).unwrap();
        assert_eq!(record.len(), expected);
    }
}
