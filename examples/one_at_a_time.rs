//! The simplest echo server. It uses nothing from tidewheel, and one silent client stops it.
//!
//!     cargo run --example one_at_a_time [ADDRESS]

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

fn main() -> io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let (client, _) = listener.accept()?; // Waits for a client.
        let _ = echo(client); // An error ends only this client.
    }
}

fn echo(mut client: TcpStream) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        let count = client.read(&mut buffer)?; // Waits for bytes.
        if count == 0 {
            return Ok(()); // The client has finished.
        }
        client.write_all(&buffer[..count])?; // Waits for room.
    }
}
