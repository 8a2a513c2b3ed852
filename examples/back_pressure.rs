//! Sends 32 MiB twice: first ignoring what `write` returns, and then heeding it.
//!
//!     cargo run --example back_pressure

use std::cell::Cell;
use std::rc::Rc;

use tidewheel::net;

const CHUNK: [u8; 4096] = [0; 4096];
const CHUNKS: usize = 8192;

fn main() -> std::io::Result<()> {
    println!("ignoring it: up to {} KiB in memory", send(false)? / 1024);
    println!("heeding it:  up to {} KiB in memory", send(true)? / 1024);
    Ok(())
}

/// Returns the most bytes that the write queue held.
fn send(heed: bool) -> std::io::Result<usize> {
    let most = Rc::new(Cell::new(0));
    tidewheel::run(|| {
        let server = net::create_server(|reader| reader.on_data(|_| {})).listen("127.0.0.1:0")?;
        let socket = net::connect(server.local_addr().expect("it is listening"));
        socket.on_close(move |_| _ = server.close());

        let (most, mut chunks) = (Rc::clone(&most), 0..CHUNKS);
        let mut write_some = move || {
            for _ in &mut chunks {
                let has_room = socket.write(CHUNK);
                most.set(most.get().max(socket.queued_bytes()));
                if heed && !has_room {
                    return; // The drain event calls this again.
                }
            }
            socket.end();
        };
        write_some();
        socket.on_drain(write_some);
        Ok(())
    })?;
    Ok(most.get())
}
