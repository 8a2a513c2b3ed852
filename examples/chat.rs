//! A chat room: each line that a client finishes goes to all the others.
//!
//!     cargo run --release --example chat [ADDRESS]
//!
//! Try `nc localhost 8080` in one terminal and `telnet localhost 8080` in another.

mod support;

use std::cell::RefCell;
use std::rc::Rc;

use tidewheel::net;

/// A client that falls this far behind is dropped, so that it cannot hold the room's memory.
const MAX_BACKLOG: usize = 16 * 1024 * 1024;

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8080", |address| {
        let clients = Rc::new(RefCell::new(Vec::<net::Socket>::new()));
        let server = net::create_server(move |socket| {
            clients.borrow_mut().push(socket);
            socket.set_max_backlog(MAX_BACKLOG);

            let everyone = Rc::clone(&clients);
            socket.on_line(move |line| {
                if line.is_complete() {
                    for client in everyone.borrow().iter().filter(|client| **client != socket) {
                        client.write(line.raw());
                    }
                }
            });

            let everyone = Rc::clone(&clients);
            socket.on_close(move |error| {
                everyone.borrow_mut().retain(|client| *client != socket);
                if let (Some(error), Some(peer)) = (error, socket.peer_addr()) {
                    log::info!("lost {peer}: {error}");
                }
            });
        });
        Ok(server.listen(address)?.local_addr())
    })
}
