//! Asks the kernel which of two sockets is ready. It uses mio, and nothing from tidewheel.
//!
//!     cargo run --example readiness
//!
//! The program plays the clients too, so that everything happens in one order.

use std::io::{self, Read, Write};
use std::time::Duration;

use mio::{Events, Interest, Poll, Token};

fn main() -> io::Result<()> {
    let (_first_client, mut first) = connection()?;
    let (mut second_client, mut second) = connection()?;

    let mut poll = Poll::new()?;
    poll.registry().register(&mut first, Token(1), Interest::READABLE)?;
    poll.registry().register(&mut second, Token(2), Interest::READABLE)?;

    read_three_bytes(&mut second);
    wait(&mut poll)?;
    second_client.write_all(b"hello")?;
    wait(&mut poll)?;
    read_three_bytes(&mut second);
    wait(&mut poll)?;
    read_three_bytes(&mut second);
    Ok(())
}

fn wait(poll: &mut Poll) -> io::Result<()> {
    let mut events = Events::with_capacity(8);
    poll.poll(&mut events, Some(Duration::from_millis(500)))?;
    let tokens: Vec<_> = events.iter().map(|event| event.token()).collect();
    println!("poll: {tokens:?}");
    Ok(())
}

fn read_three_bytes(socket: &mut mio::net::TcpStream) {
    let mut buffer = [0; 3];
    match socket.read(&mut buffer) {
        Ok(count) => println!("read: {:?}", String::from_utf8_lossy(&buffer[..count])),
        Err(error) => println!("read: {:?}", error.kind()),
    }
}

/// A client's end of a new connection, and the server's end, which is non-blocking.
fn connection() -> io::Result<(std::net::TcpStream, mio::net::TcpStream)> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let client = std::net::TcpStream::connect(listener.local_addr()?)?;
    let (socket, _) = listener.accept()?;
    socket.set_nonblocking(true)?;
    Ok((client, mio::net::TcpStream::from_std(socket)))
}
