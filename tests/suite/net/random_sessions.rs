//! Whatever both ends do, in whatever order, the rules for events hold and nothing leaks.

use std::io::Write;
use std::rc::Rc;

use proptest::prelude::*;

use super::{collect_data, pair, record_events};
use crate::support::{KIB, TestLoop, pattern, seeded};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Write(usize),
    Pause,
    Resume,
    End,
    Destroy,
    Turn,
    PeerWrites(usize),
    PeerReads,
    PeerEnds,
    PeerResets,
}

fn action() -> impl Strategy<Value = Action> {
    let size = || prop_oneof![0..100_usize, 0..300 * KIB];
    prop_oneof![
        8 => size().prop_map(Action::Write),
        8 => size().prop_map(Action::PeerWrites),
        16 => prop::sample::select(&[Action::Turn, Action::Turn, Action::Pause, Action::Resume, Action::PeerReads][..]),
        2 => prop::sample::select(&[Action::End, Action::PeerEnds][..]),
        1 => prop::sample::select(&[Action::Destroy, Action::PeerResets][..]),
    ]
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_event_rules_hold(actions in prop::collection::vec(action(), 0..30), half_open: bool) {
        let (event_loop, bytes) = (TestLoop::new(), pattern(30 * 300 * KIB));
        let (socket, peer) = pair(&event_loop);
        let (record, data, mut peer) = (record_events(socket), collect_data(socket), Some(peer));
        let (paused, last_data) = (Rc::new(std::cell::Cell::new(false)), record.note("data"));
        let is_paused = Rc::clone(&paused);
        socket.on_data(move |piece| {
            assert!(!piece.is_empty() && !is_paused.get());
            last_data();
        });
        socket.on_end(record.note("end"));
        socket.set_allow_half_open(half_open);

        let (mut written, mut peer_written) = (0, 0);
        let orderly_finish = [Action::Resume, Action::End, Action::PeerEnds];
        for action in actions.iter().chain(&orderly_finish) {
            let events_before = record.len();
            match (*action, &mut peer) {
                (Action::Write(size), _) => {
                    let accepted = if socket.is_writable() { size } else { 0 };
                    socket.write(&bytes[written..][..size]);
                    written += accepted;
                }
                (Action::Pause, _) => _ = (paused.set(true), socket.pause()),
                (Action::Resume, _) => _ = (paused.set(false), socket.resume()),
                (Action::End, _) => socket.end(),
                (Action::Destroy, _) => socket.destroy(),
                (Action::Turn, _) => _ = event_loop.step(),
                (Action::PeerWrites(size), Some(peer)) => peer_written += peer.stream.write(&bytes[peer_written..][..size]).unwrap_or(0),
                (Action::PeerReads, Some(peer)) => peer.poll(),
                (Action::PeerEnds, Some(peer)) => _ = peer.stream.shutdown(std::net::Shutdown::Write),
                (Action::PeerResets, Some(_)) => peer.take().unwrap().reset(),
                (_, None) => {}
            }
            prop_assert!(*action == Action::Turn || record.len() == events_before, "a listener ran inside {action:?}");
        }
        let received = peer.as_mut().map(|peer| peer.rest()).unwrap_or_default();
        event_loop.finish();

        let events = record.all();
        let closes = events.iter().filter(|event| !["data", "end", "drain"].contains(&event.as_str())).count();
        prop_assert!(closes == 1 && !["data", "end", "drain"].contains(&events.last().unwrap().as_str()), "{events:?}");
        prop_assert!(events.iter().skip_while(|event| *event != "end").all(|event| event != "data"), "{events:?}");
        prop_assert!(bytes.starts_with(&received) && bytes.starts_with(&data.borrow()));
        if !actions.contains(&Action::Destroy) && !actions.contains(&Action::PeerResets) {
            prop_assert_eq!((received.len(), data.borrow().len()), (written, peer_written));
            prop_assert_eq!((record.count("end"), record.count("close")), (1, 1));
        }
        prop_assert_eq!(Rc::strong_count(&data), 1, "the listeners have not been freed");
    }
}
