//! A small, whole web service: notes as JSON, uploads, static files, an access log, a deadline for
//! each request, and a graceful stop.
//!
//!     cargo run --release --all-features --example web_service [ADDRESS [FOLDER]]
//!
//!     curl localhost:8000/notes -d '{"text": "high tide at noon"}'
//!     curl localhost:8000/notes/1
//!     curl localhost:8000/uploads -F file=@README.md
//!     curl --compressed -i localhost:8000/uploads/README.md
//!
//! FOLDER is `public` by default, and is made if it is missing. Uploads go into its `uploads`.

mod support;

use std::cell::RefCell;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tidewheel::http::{self, Folder, Request, Response};
use tidewheel::{ContextKey, fs, spawn_blocking, timeout};

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_UPLOAD_BYTES: u64 = 100 << 20;
const MAX_NOTE_BYTES: usize = 4096;
const MAX_NOTES: usize = 10_000;

static REQUEST_ID: ContextKey<u64> = ContextKey::new();

#[derive(Deserialize, Serialize)]
struct Note {
    text: String,
}

enum Route {
    Notes,
    Note,
    Uploads,
}

struct App {
    routes: matchit::Router<Route>,
    notes: RefCell<Vec<Note>>,
    folder: Folder,
    uploads: PathBuf,
}

/// Any callback or task that a request has started can call this, however deeply it is nested.
fn log(line: std::fmt::Arguments<'_>) {
    log::info!("#{} {line}", REQUEST_ID.get().unwrap_or_default());
}

async fn handle(app: Rc<App>, req: Request, res: Response) -> Result<(), Box<dyn Error>> {
    let asked = format!("{} {}", req.method(), req.path().escape_debug());
    res.on_finish(move |it| {
        log(format_args!("{asked} {} {} bytes {:.1?}", it.status, it.body_bytes, it.duration));
    });
    res.header("X-Request-Id", REQUEST_ID.get().unwrap_or_default().to_string()).compress();
    timeout(DEADLINE, route(&app, &req, &res)).await?
}

async fn route(app: &App, req: &Request, res: &Response) -> Result<(), Box<dyn Error>> {
    let Ok(found) = app.routes.at(req.path()) else {
        // A stranger may have uploaded this page, so its scripts must not run as ours.
        if req.path().starts_with("/uploads/") {
            res.header("Content-Security-Policy", "sandbox");
        }
        app.folder.serve(req, res);
        return Ok(());
    };
    match (req.method(), found.value) {
        ("GET" | "HEAD", Route::Notes) => res.json(&*app.notes.borrow()),
        ("POST", Route::Notes) => {
            let note: Note = req.try_json_up_to(MAX_NOTE_BYTES).await?;
            let mut notes = app.notes.borrow_mut();
            if notes.len() == MAX_NOTES {
                return Err(io::Error::new(ErrorKind::FileTooLarge, "the notebook is full").into());
            }
            notes.push(note);
            res.status(201)
                .header("Location", format!("/notes/{}", notes.len()))
                .json(&notes.last());
        }
        ("GET" | "HEAD", Route::Note) => {
            let index =
                found.params.get("id").and_then(|id| id.parse::<usize>().ok()?.checked_sub(1));
            match index.and_then(|index| app.notes.borrow().get(index).map(|note| json!(note))) {
                Some(note) => res.json(&note),
                None => res.status(404).json(&json!({ "error": "there is no such note" })),
            }
        }
        ("POST", Route::Uploads) => {
            let stored = store_uploads(req, &app.uploads).await?;
            res.status(201).json(&stored);
        }
        (_, Route::Notes) => res.status(405).header("Allow", "GET, HEAD, POST").end(""),
        (_, Route::Note) => res.status(405).header("Allow", "GET, HEAD").end(""),
        (_, Route::Uploads) => res.status(405).header("Allow", "POST").end(""),
    }
    Ok(())
}

/// Streams each file of a form to disk, no faster than the disk takes it. Returns their names.
async fn store_uploads(req: &Request, folder: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    let boundary = multer::parse_boundary(req.header("Content-Type").unwrap_or_default())?;
    let limit = multer::SizeLimit::new().whole_stream(MAX_UPLOAD_BYTES);
    let limits = multer::Constraints::new().size_limit(limit);
    let mut form = multer::Multipart::with_constraints(req.reader(), boundary, limits);
    let mut names = Vec::new();
    while let Some(mut field) = form.next_field().await? {
        // The name is the client's, so only its last part is used, and it cannot make a hidden file.
        let name = field.file_name().and_then(|name| name.rsplit(['/', '\\']).next());
        let Some(name) =
            name.map(|it| it.trim_start_matches('.').to_owned()).filter(|it| !it.is_empty())
        else {
            continue;
        };
        // Until it is whole it has a hidden name, and it is removed if this function leaves early.
        let (folder, path) = (folder.to_owned(), folder.join(&name));
        let draft =
            spawn_blocking(|| tempfile::NamedTempFile::new_in(folder)).await??.into_temp_path();
        let file = fs::write_stream(&*draft);
        while let Some(chunk) = field.chunk().await? {
            file.write(chunk);
            file.drained().await?;
        }
        file.end();
        file.closed().await?;
        spawn_blocking(|| draft.persist_noclobber(path).map_err(|it| it.error)).await??;
        log(format_args!("stored {name:?}"));
        names.push(name);
    }
    Ok(names)
}

/// The errors that are the client's get an answer that says so. The rest stay logged 500s.
fn answer_error(error: &(dyn Error + 'static), _: &Request, res: &Response) {
    let status =
        match (error.downcast_ref::<io::Error>().map(io::Error::kind), error.downcast_ref()) {
            (Some(ErrorKind::FileTooLarge), _)
            | (_, Some(multer::Error::StreamSizeExceeded { .. })) => 413,
            (Some(ErrorKind::InvalidData | ErrorKind::InvalidFilename), _) | (_, Some(_)) => 400,
            (Some(ErrorKind::AlreadyExists), _) => 409,
            (Some(ErrorKind::TimedOut), _) => 503,
            _ => return,
        };
    res.status(status).json(&json!({ "error": error.to_string() }));
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let root = PathBuf::from(std::env::args().nth(2).unwrap_or_else(|| "public".to_owned()));
        let uploads = root.join("uploads");
        std::fs::create_dir_all(&uploads)?;
        let mut routes = matchit::Router::new();
        for (path, route) in
            [("/notes", Route::Notes), ("/notes/{id}", Route::Note), ("/uploads", Route::Uploads)]
        {
            routes.insert(path, route).map_err(io::Error::other)?;
        }
        let app = Rc::new(App {
            routes,
            notes: RefCell::default(),
            folder: Folder::open(root)?,
            uploads,
        });

        let mut last_id = 0;
        let server = http::create_async_server(move |req, res| {
            last_id += 1;
            REQUEST_ID.scope_async(last_id, handle(Rc::clone(&app), req, res))
        });
        #[cfg(unix)]
        for signal in [tidewheel::process::Signal::INT, tidewheel::process::Signal::TERM] {
            tidewheel::process::on_signal(signal, move |listener| {
                listener.cancel();
                server
                    .close()
                    .then(|report| log::info!("stopped; {} connections were cut", report.cut));
            })?;
        }
        Ok(server.on_error(answer_error).listen(address)?.local_addr())
    })
}
