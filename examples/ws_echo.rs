//! Sends each WebSocket message back, no faster than the client reads.
//!
//!     cargo run --release --features websocket --example ws_echo [ADDRESS [CERT.pem KEY.pem]]
//!
//! Open <http://localhost:8000> in a browser, and type. With a certificate it speaks TLS.

mod support;

use tidewheel::{http, tls, websocket};

const PAGE: &str =
    "<!doctype html><title>Echo</title><input id=line autofocus><pre id=echoes></pre>
<script>
const socket = new WebSocket(location.href.replace('http', 'ws'));
socket.onmessage = (event) => echoes.append(event.data + '\\n');
line.onchange = () => { socket.send(line.value); line.value = ''; };
</script>";

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let server = http::create_server(|req, res| {
            if req.upgrade().is_none() {
                res.header("Content-Type", "text/html; charset=utf-8").end(PAGE);
            } else if let Ok(peer) = websocket::accept(&req, &res) {
                peer.on_message(move |message| {
                    if !peer.send(message) {
                        peer.pause();
                    }
                });
                peer.on_drain(move || peer.resume());
            }
        });
        let server = match &std::env::args().skip(2).collect::<Vec<_>>()[..] {
            [] => server.listen(address)?,
            [chain, rest @ ..] => {
                let identity = tls::Identity::from_pem_files(chain, rest.first().unwrap_or(chain))?;
                server.listen_tls(address, &tls::ServerConfig::new(identity))?
            }
        };
        Ok(server.local_addr())
    })
}
