//! `hello` over TLS, in HTTP/2 or HTTP/1.1 as the client chooses.
//!
//!     cargo run --release --features self-signed --example https [ADDRESS [CERT.pem KEY.pem]]
//!
//! With no files it makes up a certificate for localhost, which nobody trusts. Try
//! `curl -k https://localhost:8000`, or `openssl s_client -connect localhost:8000`.

mod support;

use tidewheel::{http, tls};

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let identity = match &std::env::args().skip(2).collect::<Vec<_>>()[..] {
            [] => tls::Identity::self_signed(&["localhost", "127.0.0.1"])?.0,
            [both] => tls::Identity::from_pem_files(both, both)?,
            [chain, key, ..] => tls::Identity::from_pem_files(chain, key)?,
        };
        let server = http::create_server(|_req, res| {
            res.header("Content-Type", "text/plain").end("Hello world!");
        });
        Ok(server.listen_tls(address, &tls::ServerConfig::new(identity))?.local_addr())
    })
}
