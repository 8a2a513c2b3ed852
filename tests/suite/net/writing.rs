use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::rc::Rc;

use tidewheel::stream::{Socket, Transport};
use tidewheel::{Watcher, next_tick, set_immediate};

use super::{close_error, pair, record_events};
use crate::support::{KIB, MIB, Record, TestLoop, pattern};

/// Records each system call that a socket would make.
pub struct Calls(pub Record);

impl Transport for Calls {
    fn open(&mut self, _: Watcher) -> io::Result<()> {
        Ok(())
    }

    fn close(&mut self, _: Watcher) {}

    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let bytes: Vec<u8> = parts.iter().flat_map(|part| part.to_vec()).collect();
        self.0.push(String::from_utf8_lossy(&bytes));
        Ok(bytes.len())
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.0.push("FIN");
        Ok(())
    }
}

#[test]
fn the_writes_of_one_phase_leave_in_one_call() {
    let (event_loop, calls) = (TestLoop::new(), Record::default());
    let socket = Socket::new(Calls(calls.clone()));
    set_immediate(move || _ = socket.write("a"));
    set_immediate(move || next_tick(move || _ = socket.write_with(|buffer| buffer.push(b'b'))));
    set_immediate(move || {
        socket.write_parts(&[b"c", b"d"]);
        socket.write_shared(b"e".to_vec());
        socket.end();
    });
    event_loop.step();
    assert_eq!(calls.all(), ["abcde", "FIN"]);
    assert!(!socket.write("too late"));
}

#[test]
fn write_says_when_to_wait_and_drain_follows_in_the_next_turn() {
    let event_loop = TestLoop::new();
    let socket = Socket::new(Calls(Record::default()));
    let record = record_events(socket);
    event_loop.enter(|| {
        assert!(socket.write(pattern(64 * KIB - 1)));
        assert!(!socket.write("x"));
        assert_eq!(socket.queued_bytes(), 64 * KIB);
        socket.on_flushed(record.note("flushed"));
    });
    assert_eq!((socket.queued_bytes(), record.len()), (0, 0));
    event_loop.settle();
    assert_eq!(record.all(), ["flushed", "drain"]);
}

#[test]
fn end_sends_every_byte_in_order_however_it_was_written() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let (record, all) = (record_events(socket), pattern(24 * MIB));
    let (mut rest, mut sizes) =
        (&all[..], [1, 100 * KIB, 7, 20 * KIB, 3 * MIB, 0, 999].into_iter().cycle().enumerate());
    while !rest.is_empty() {
        let ((count, size), piece);
        (count, size) = sizes.next().unwrap();
        (piece, rest) = rest.split_at(size.min(rest.len()));
        if count % 2 == 0 {
            socket.write(piece)
        } else {
            socket.write_shared(piece.to_vec())
        };
    }
    socket.end();
    assert!(peer.rest() == all);
    drop(peer);
    event_loop.finish();
    assert_eq!(record.all().last().unwrap(), "close");
}

#[test]
fn one_turns_writes_are_accepted_whatever_their_size_but_a_growing_backlog_closes() {
    let event_loop = TestLoop::new();
    let (socket, _stopped_reader) = pair(&event_loop);
    let error = close_error(socket);
    socket.set_max_backlog(MIB);
    for _ in 0..32 {
        socket.write(pattern(MIB));
    }
    event_loop.settle();
    socket.write(pattern(MIB));
    event_loop.settle();
    assert!(!error.is_filled());
    socket.write("one byte too many");
    event_loop.finish();
    assert!(error.take().contains("backlog is over the limit of 1048576 bytes"));
}

#[test]
fn destroy_and_stop_try_a_last_flush() {
    let event_loop = TestLoop::new();
    let ((destroyed, mut first), (stopped, mut second)) = (pair(&event_loop), pair(&event_loop));
    set_immediate(move || {
        destroyed.write("bye");
        destroyed.destroy();
        stopped.write("bye");
        tidewheel::stop();
    });
    event_loop.run().unwrap();
    second.poll();
    assert_eq!((first.rest(), second.received), (b"bye".to_vec(), b"bye".to_vec()));
}

#[test]
fn an_unreferenced_socket_holds_the_loop_until_its_bytes_are_sent() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    socket.unref().write_shared(pattern(32 * MIB));
    event_loop.settle();
    assert!(event_loop.step());
    assert_eq!(peer.take(32 * MIB).len(), 32 * MIB);
    event_loop.finish();
}

#[test]
fn a_write_may_call_back_into_its_socket() {
    let (event_loop, calls) = (TestLoop::new(), Record::default());
    let (socket, room) = (Socket::new(Calls(calls.clone())), Rc::new(RefCell::new(None)));
    socket.write_with(|buffer| {
        buffer.extend(b"outer");
        room.replace(Some(socket.write("inner ")));
    });
    event_loop.step();
    assert_eq!((calls.all(), room.take()), (vec!["inner outer".to_owned()], Some(true)));
}

#[test]
#[cfg(unix)]
#[allow(unsafe_code, reason = "std cannot restore a signal's default action")]
fn writing_to_a_departed_peer_raises_no_sigpipe() {
    if !crate::support::in_own_process() {
        return;
    }
    // SAFETY: no handler is installed, and nothing else runs in this process.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let event_loop = TestLoop::new();
    for parts in [1, 2] {
        let (socket, peer) = pair(&event_loop);
        let (record, large) = (record_events(socket), pattern(64 * KIB));
        drop(peer);
        // Large writes go out at once, so the loop has no chance to notice the reset first.
        event_loop.enter(|| (0..50).for_each(|_| _ = socket.write_parts(&vec![&large[..]; parts])));
        event_loop.finish();
        assert_eq!(record.all(), ["BrokenPipe"]);
    }
}
