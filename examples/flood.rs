//! One client has sent a lot and another a little. Prints the order in which they are read.
//!
//!     cargo run --example flood

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use tidewheel::extend::turns;
use tidewheel::mio::{self, Interest};

fn main() -> std::io::Result<()> {
    tidewheel::run(|| {
        for (name, sent) in [("flood", "aaaabbbbcccc"), ("quiet", "hi")] {
            tidewheel::watch(socket_with(sent)?, Interest::READABLE, move |socket, _, watcher| {
                let mut buffer = [0; 4];
                if let Ok(count @ 1..) = socket.read(&mut buffer) {
                    let text = String::from_utf8_lossy(&buffer[..count]);
                    println!("turn {}: {name} {text}", turns());
                    watcher.run_again(); // More may be waiting.
                } else {
                    watcher.close();
                }
            })?;
        }
        Ok(())
    })
}

/// A socket whose client has sent `text` and left.
fn socket_with(text: &str) -> std::io::Result<mio::net::TcpStream> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    TcpStream::connect(listener.local_addr()?)?.write_all(text.as_bytes())?;
    let (socket, _) = listener.accept()?;
    socket.peek(&mut [0])?;
    socket.set_nonblocking(true)?;
    Ok(mio::net::TcpStream::from_std(socket))
}
