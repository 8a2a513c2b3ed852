//! Three requests arrive at once, and the first has to wait a second for its answer.
//!
//!     TIDEWHEEL_TRACE=trace.html cargo run --example three_requests
//!
//! Then open `trace.html` in a browser, and step through it with the arrow keys.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use tidewheel::{http, set_timeout};

fn main() -> std::io::Result<()> {
    tidewheel::run(|| {
        let server = http::create_server(|req, res| {
            println!("received {}", req.path());
            if req.path() == "/slow" {
                set_timeout(Duration::from_secs(1), move || answer(&req, &res));
            } else {
                answer(&req, &res);
            }
        });
        server.listen("127.0.0.1:0")?;

        // Plain blocking sockets, so that all three requests are in the kernel before the first turn.
        for path in ["/slow", "/a", "/b"] {
            let mut client = TcpStream::connect(server.local_addr().expect("it is listening"))?;
            let request = format!("GET {path} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n");
            client.write_all(request.as_bytes())?;
            std::thread::spawn(move || std::io::copy(&mut client, &mut std::io::sink()));
        }
        // From the first client on, only the connections keep the loop alive.
        server.on_connection(move |_| _ = server.unref());
        Ok(())
    })
}

fn answer(req: &http::Request, res: &http::Response) {
    res.end("Hello world!");
    println!("answered {}", req.path());
}
