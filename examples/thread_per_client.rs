//! An echo server that gives each client a thread. It uses nothing from tidewheel.
//!
//!     cargo run --example thread_per_client [ADDRESS]

use std::io;
use std::net::TcpListener;

fn main() -> io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8000".into());
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let (client, _) = listener.accept()?;
        // `io::copy` reads and writes until the client has finished, as `echo` did.
        std::thread::spawn(move || io::copy(&mut &client, &mut &client));
    }
}
