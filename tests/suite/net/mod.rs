mod awaiting;
mod framing;
mod names;
mod pipes;
mod random_sessions;
mod reading;
mod servers;
mod timeouts;
mod udp;
#[cfg(unix)]
mod unix;
mod writing;

use std::cell::RefCell;
use std::rc::Rc;

use tidewheel::net::{self, Socket};

use crate::support::{Peer, Record, Slot, TestLoop};

/// Both ends of a new connection. Ours has no listeners yet.
pub fn pair(event_loop: &TestLoop) -> (Socket, Peer<'_>) {
    let accepted = Slot::new();
    let server = net::create_server(accepted.filler()).listen("127.0.0.1:0").unwrap();
    let peer = Peer::connect(event_loop, server.local_addr());
    event_loop.until(|| accepted.is_filled());
    server.unref();
    (accepted.take(), peer)
}

/// Records every event but data and end, since listening for those starts the reading.
pub fn record_events(socket: Socket) -> Record {
    let record = Record::default();
    socket.on_connect(record.note("connect"));
    socket.on_drain(record.note("drain"));
    let closed = record.clone();
    socket.on_close(move |error| {
        closed.push(error.map_or("close".to_owned(), |error| format!("{:?}", error.kind())))
    });
    record
}

pub fn collect_data(socket: Socket) -> Rc<RefCell<Vec<u8>>> {
    let data = Rc::new(RefCell::new(Vec::new()));
    let all = Rc::clone(&data);
    socket.on_data(move |piece| all.borrow_mut().extend_from_slice(piece));
    data
}

pub fn close_error(socket: Socket) -> Slot<String> {
    let message = Slot::new();
    let fill = message.filler();
    socket.on_close(move |error| fill(error.map(ToString::to_string).unwrap_or_default()));
    message
}
