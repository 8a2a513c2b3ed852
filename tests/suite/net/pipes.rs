use super::{pair, record_events};
use crate::support::allocator::growth_from_now;
use crate::support::{KIB, MIB, Slot, TestLoop, pattern};

#[test]
fn a_pipe_pushes_back_and_delivers_everything() {
    let event_loop = TestLoop::new();
    let ((source, mut sender), (sink, mut receiver)) = (pair(&event_loop), pair(&event_loop));
    let (copied, block) = (Slot::of(source.pipe(sink)), pattern(251 * KIB));
    let growth = growth_from_now();
    let sent = sender.flood(&block);
    assert!(growth() < MIB, "{} bytes are held", growth());
    sender.half_close();
    assert!(receiver.rest() == pattern(sent));
    event_loop.until(|| copied.is_filled());
    assert_eq!(copied.take().unwrap(), sent as u64);
}

#[test]
fn a_failure_at_either_end_tears_down_both() {
    for source_fails in [true, false] {
        let event_loop = TestLoop::new();
        let ((source, sender), (sink, receiver)) = (pair(&event_loop), pair(&event_loop));
        let records = [record_events(source), record_events(sink)];
        let copied = source.pipe(sink);
        let (failing, _other) = if source_fails { (sender, receiver) } else { (receiver, sender) };
        failing.reset();
        assert_eq!(
            event_loop.wait(copied).unwrap_err().kind(),
            std::io::ErrorKind::ConnectionReset
        );
        event_loop.finish();
        assert_eq!(records.map(|record| record.all()), [["ConnectionReset"], ["ConnectionReset"]]);
    }
}

#[test]
fn piping_with_a_closed_end_fails_at_once() {
    let event_loop = TestLoop::new();
    let ((open, _first), (closed, _second)) = (pair(&event_loop), pair(&event_loop));
    closed.destroy();
    event_loop.settle();
    assert!(
        event_loop.wait(open.pipe(closed)).unwrap_err().to_string().contains("destination closed")
    );
    assert!(open.is_closed());
}

#[test]
fn a_two_way_pipe_delivers_the_whole_reply_to_a_slow_client() {
    let event_loop = TestLoop::new();
    let ((front, mut client), (back, upstream)) = (pair(&event_loop), pair(&event_loop));
    // A mark that is never reached, so that the upstream finishes with much still queued.
    front.set_limits(tidewheel::net::Limits { high_water_mark: 32 * MIB, ..front.limits() });
    front.pipe(back);
    back.pipe(front);
    { upstream }.send(pattern(20 * MIB)).half_close();
    event_loop.until(|| back.is_closed());
    event_loop.settle();
    assert!(client.rest() == pattern(20 * MIB));
    drop(client);
    event_loop.finish();
}

#[test]
fn a_source_with_two_pipes_waits_for_the_slower() {
    let event_loop = TestLoop::new();
    let ((source, sender), (stalled, _stopped_reader)) = (pair(&event_loop), pair(&event_loop));
    source.pipe(stalled);
    source.pipe(tidewheel::net::Socket::new(super::writing::Calls(
        crate::support::Record::default(),
    )));
    sender.flood(&[0; 256 * KIB]);
    assert!(!stalled.is_closed() && stalled.queued_bytes() < MIB);
}
