//! Sends each WebSocket message to all the other clients. Usage: ws_room ADDRESS

#[path = "../../examples/support/mod.rs"]
mod support;

use std::cell::RefCell;
use std::rc::Rc;

use tidewheel::{http, websocket};

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let room = Rc::new(RefCell::new(Vec::new()));
        let server = http::create_server(move |req, res| {
            let Ok(peer) = websocket::accept(&req, &res) else { return };
            room.borrow_mut().push(peer);

            let everyone = Rc::clone(&room);
            peer.on_message(move |message| {
                for other in everyone.borrow().iter().filter(|other| **other != peer) {
                    other.send(message);
                }
            });

            let everyone = Rc::clone(&room);
            peer.on_close(move |_| everyone.borrow_mut().retain(|other| *other != peer));
        });
        Ok(server.listen(address)?.local_addr())
    })
}
