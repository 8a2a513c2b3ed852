//! Serves a folder. Files are streamed, so their size does not matter.
//!
//!     cargo run --release --example static_files [ADDRESS [FOLDER]]
//!
//! Try `curl -i localhost:8000/Cargo.toml`, and `curl -i --path-as-is localhost:8000/../../etc/passwd`.
//! No path or link leads outside the folder, and names that begin with a dot are not served.

mod support;

use tidewheel::http::{self, Folder};

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let folder = Folder::open(std::env::args_os().nth(2).unwrap_or(".".into()))?;
        let server = http::create_server(move |req, res| folder.serve(&req, &res));
        Ok(server.listen(address)?.local_addr())
    })
}
