//! Sends an HTTP server two requests in four awkward pieces, and prints what its handler sees.
//!
//!     cargo run --example http_pieces

use std::time::Duration;

use tidewheel::{EventLoop, http, net, sleep, spawn};

const PIECES: [&str; 4] = [
    "POST /no",
    "tes HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r",
    "\nhel",
    "loGET /next HTTP/1.1\r\nHost: x\r\n\r\n",
];

fn main() -> std::io::Result<()> {
    // On this clock a sleep ends only when the sockets are quiet, so each piece is read by itself.
    let event_loop = EventLoop::builder().virtual_clock().build()?;
    let server = http::create_server(|req, res| {
        println!("    the handler is called for {} {}", req.method(), req.path());
        req.bytes().then(move |body| {
            let Ok(body) = body else { return };
            println!("    the body is {:?}", String::from_utf8_lossy(&body));
            res.end("Thanks.");
        });
    });
    let client = net::connect(server.listen("127.0.0.1:0")?.local_addr().expect("it is listening"));
    spawn(async move {
        for (piece, number) in PIECES.into_iter().zip(1..) {
            println!("piece {number}");
            client.write(piece);
            sleep(Duration::from_secs(1)).await;
        }
        client.end();
        server.close();
    });
    event_loop.run()
}
