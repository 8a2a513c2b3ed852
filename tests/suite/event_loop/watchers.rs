use std::cell::RefCell;
use std::rc::Rc;

use tidewheel::mio::{Interest, net::UdpSocket};
use tidewheel::{Watch, Watcher, set_immediate, watch};

use crate::support::{Record, TestLoop};

fn udp_socket(with_datagram: bool) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    if with_datagram {
        socket.send_to(b"x", socket.local_addr().unwrap()).unwrap();
    }
    socket
}

#[test]
fn an_event_reaches_neither_a_closed_watcher_nor_its_successor() {
    let (event_loop, record, both) =
        (TestLoop::new(), Record::default(), Rc::new(RefCell::new(Vec::<Watcher>::new())));
    for _ in 0..2 {
        let (record, to_close) = (record.clone(), Rc::clone(&both));
        let watcher = watch(udp_socket(true), Interest::READABLE, move |_, _, _| {
            record.push("ready");
            to_close.borrow().iter().for_each(Watcher::close);
            let stray = record.note("stray event");
            watch(udp_socket(false), Interest::READABLE, move |_, _, _| stray()).unwrap();
        });
        both.borrow_mut().push(watcher.unwrap());
    }
    event_loop.until(|| record.has("ready"));
    event_loop.settle();
    assert_eq!(record.all(), ["ready"]);
}

#[test]
fn a_watcher_can_ask_to_run_again() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let seen = record.clone();
    watch(udp_socket(true), Interest::READABLE, move |_, readiness, watcher| {
        seen.push(readiness.readable);
        if seen.len() < 3 { watcher.run_again() } else { watcher.close() }
    })
    .unwrap();
    event_loop.run().unwrap();
    assert_eq!(record.count("true"), 3);
}

struct Recorder(Record);

impl Watch for Recorder {
    fn on_run_again(&self, watcher: Watcher) {
        self.0.push("again");
        watcher.close();
    }

    fn on_end_of_phase(&self, _: Watcher) {
        self.0.push("end of phase");
    }

    fn on_close(&self, _: Watcher) {
        self.0.push("close");
    }
}

#[test]
fn asking_twice_for_a_hook_gives_one_call() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let watcher = Watcher::new(Rc::new(Recorder(record.clone())));
    for _ in 0..2 {
        let asked = record.note("asked");
        set_immediate(move || {
            watcher.run_again();
            watcher.run_at_end_of_phase();
            asked();
        });
    }
    assert!(watcher.get::<Recorder>().is_some());
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["asked", "asked", "end of phase", "again", "close"]);
    assert!(watcher.get::<Recorder>().is_none());
}
