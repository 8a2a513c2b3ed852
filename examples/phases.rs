//! Prints the order in which the loop runs things. The code queues them in quite another.
//!
//!     cargo run --example phases
//!
//! Predict the output first. Then move a line, and predict again.

use std::io::Write;
use std::time::Duration;

use tidewheel::{net, next_tick, queue_microtask, set_immediate, set_timeout};

fn main() -> std::io::Result<()> {
    tidewheel::run(|| {
        set_immediate(|| println!("check:  immediate from the main script"));
        set_timeout(Duration::ZERO, || {
            println!("timers: zero timeout from the main script");
            next_tick(|| println!("          tick, straight after its callback"));
        });
        queue_microtask(|| println!("          microtask"));
        next_tick(|| println!("          tick"));

        // A connection with a byte already waiting in it, so that the first poll finds I/O.
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        let mut client = std::net::TcpStream::connect(listener.local_addr()?)?;
        let (accepted, _) = listener.accept()?;
        client.write_all(b"!")?;
        accepted.peek(&mut [0])?;

        let socket = net::Socket::from_std(accepted)?;
        socket.on_close(|_| println!("close:  the socket has closed"));
        socket.on_data(move |_| {
            println!("poll:   data has arrived");
            set_timeout(Duration::ZERO, || {
                println!("timers: zero timeout from I/O, in the next turn")
            });
            set_immediate(|| println!("check:  immediate from I/O, in the same turn"));
            socket.destroy();
        });

        println!("main:   the script ends");
        Ok(())
    })
}
