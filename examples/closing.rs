//! A server replies without reading what its client has sent, and then closes in one of two ways.
//!
//!     cargo run --example closing

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use tidewheel::net::Socket;

const REPLY_BYTES: usize = 1024 * 1024;

fn main() -> io::Result<()> {
    println!("destroy: {}", serve(|socket| socket.on_flushed(move || socket.destroy()))?);
    println!("end:     {}", serve(|socket| socket.end())?);
    Ok(())
}

/// Returns what the client saw.
fn serve(close: fn(Socket)) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    client.write_all(b"an upload that the server does not want")?;
    let client = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(500)); // It stands for a slow network.
        let mut reply = Vec::new();
        let ending = client.read_to_end(&mut reply).map(drop).map_err(|error| error.kind());
        let amount = if reply.len() == REPLY_BYTES { "all" } else { "only part" };
        format!("the client got {amount} of the reply, and then {ending:?}")
    });

    tidewheel::run(|| {
        let socket = Socket::from_std(listener.accept()?.0)?;
        socket.write(vec![b'x'; REPLY_BYTES]);
        close(socket);
        Ok(())
    })?;
    Ok(client.join().expect("the client does not panic"))
}
