//! Serves a folder. Files are streamed, so their size does not matter.
//!
//!     cargo run --release --example static_files [ADDRESS [FOLDER]]
//!
//! Try `curl -i localhost:8000/Cargo.toml`, and `curl -i --path-as-is localhost:8000/../../etc/passwd`.
//! No path or link leads outside the folder, and names that begin with a dot are not served.

mod support;

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use tidewheel::http::{self, Request, Response};
use tidewheel::{fs, spawn_blocking};

/// Up to this size a file is read by the job that finds it, which saves two trips to the pool.
const SMALL_FILE_BYTES: u64 = 64 * 1024;

enum Found {
    File {
        /// All of a small file, and none of a large one.
        contents: Vec<u8>,
        file: File,
        length: u64,
        path: PathBuf,
    },
    /// Relative links in a folder's page work only if its URL ends in a slash.
    FolderWithoutSlash,
}

/// Blocks, so it runs on the pool. `root` has no links or dots left in it.
fn find(root: &Path, url_path: &str) -> io::Result<Found> {
    let decoded = percent_encoding::percent_decode_str(url_path).decode_utf8_lossy();
    let mut path = root.join(visible(Path::new(decoded.trim_start_matches('/')))?);
    if url_path.ends_with('/') {
        path.push("index.html");
    }
    // Where a path leads is known only once its links have been followed.
    let real = path.canonicalize()?;
    visible(real.strip_prefix(root).map_err(|_| io::ErrorKind::NotFound)?)?;

    let kind = real.metadata()?.file_type();
    if kind.is_dir() && !url_path.ends_with('/') {
        Ok(Found::FolderWithoutSlash)
    } else if kind.is_file() {
        let file = File::open(real)?;
        let (length, mut contents) = (file.metadata()?.len(), Vec::new());
        if length <= SMALL_FILE_BYTES {
            contents.resize(length as usize, 0);
            (&file).read_exact(&mut contents)?;
        }
        Ok(Found::File { contents, file, length, path })
    } else {
        Err(io::ErrorKind::NotFound.into()) // Opening a named pipe would block for ever.
    }
}

/// Passes a path of plain names only: no `..`, no root, and nothing hidden such as `.git`.
fn visible(path: &Path) -> io::Result<&Path> {
    let plain = |part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
    if path.components().all(plain) { Ok(path) } else { Err(io::ErrorKind::NotFound.into()) }
}

async fn respond(root: PathBuf, req: Request, res: Response) -> Result<(), Box<dyn Error>> {
    use io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound, PermissionDenied};

    if !matches!(req.method(), "GET" | "HEAD") {
        res.status(405).header("Allow", "GET, HEAD").end("Only GET and HEAD are allowed.\n");
        return Ok(());
    }
    let url_path = req.path().to_owned();
    match spawn_blocking(move || find(&root, &url_path)).await? {
        Ok(Found::File { contents, file, length, path }) => {
            let kind = mime_guess::from_path(&path).first_or_octet_stream();
            let charset = if kind.type_() == "text" { "; charset=utf-8" } else { "" };
            res.header("Content-Type", format!("{kind}{charset}"))
                .header("X-Content-Type-Options", "nosniff");
            res.header("Content-Length", length.to_string());
            if req.method() == "HEAD" || length <= SMALL_FILE_BYTES {
                res.end(contents);
            } else if let Err(error) =
                fs::stream_from(file.take(length), req.path()).pipe(res).await
            {
                log::info!("{} was not delivered: {error}", req.path());
            }
        }
        Ok(Found::FolderWithoutSlash) => {
            // Relative, since a path such as `//elsewhere` would name another host.
            let name = req.path().rsplit('/').next().unwrap_or_default();
            res.status(301).header("Location", format!("./{name}/")).end("");
        }
        Err(error) => match error.kind() {
            NotFound | NotADirectory | InvalidInput | InvalidFilename => {
                res.status(404).end("Not found.\n")
            }
            PermissionDenied => res.status(403).end("Not allowed.\n"),
            _ => return Err(error.into()),
        },
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let folder = std::env::args().nth(2).unwrap_or_else(|| ".".to_owned());
        let root = (Path::new(&folder).read_dir().and_then(|_| Path::new(&folder).canonicalize()))
            .map_err(|error| io::Error::other(format!("cannot serve {folder}: {error}")))?;
        let server = http::create_async_server(move |req, res| respond(root.clone(), req, res));
        Ok(server.listen(address)?.local_addr())
    })
}
