//! A small, whole web service: notes as JSON, uploads, static files, an access log, a deadline for
//! each request, and a graceful stop.
//!
//!     cargo run --release --all-features --example web_service [ADDRESS [FOLDER]]
//!
//!     curl localhost:8000/notes -d '{"text": "high tide at noon"}'
//!     curl localhost:8000/notes/0
//!     curl localhost:8000/uploads -F file=@README.md
//!     curl --compressed -i localhost:8000/uploads/README.md
//!
//! The files come from FOLDER, which is `public` by default. Uploads go into its hidden `.uploads`.

mod support;

use std::cell::RefCell;
use std::error::Error;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tidewheel::http::{self, Folder, Request, Response};
use tidewheel::{ContextKey, spawn_blocking, timeout};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_UPLOAD_BYTES: u64 = 100 << 20;
const MAX_NOTE_BYTES: usize = 4096;

static REQUEST_ID: ContextKey<u64> = ContextKey::new();

#[derive(Deserialize, Serialize)]
struct Note {
    text: String,
}

struct App {
    routes: matchit::Router<&'static str>,
    notes: RefCell<Vec<Note>>,
    site: Folder,
    uploads: Folder,
    uploads_path: PathBuf,
}

/// Any callback or task that a request has started can call this, however deeply it is nested.
fn log(line: String) {
    log::info!("#{} {line}", REQUEST_ID.get().unwrap_or_default());
}

async fn handle(app: Rc<App>, req: Request, res: Response) -> Outcome {
    let asked = format!("{} {}", req.method(), req.path().escape_debug());
    res.on_finish(move |it| {
        log(format!("{asked} {} {} bytes {:.1?}", it.status, it.body_bytes, it.duration));
    });
    res.header("X-Request-Id", REQUEST_ID.get().unwrap_or_default().to_string()).compress();
    timeout(DEADLINE, route(&app, &req, &res)).await?
}

async fn route(app: &App, req: &Request, res: &Response) -> Outcome {
    let found = app.routes.at(req.path()).ok();
    match (req.method(), found.as_ref().map(|found| *found.value)) {
        ("GET", Some("/notes")) => res.json(&*app.notes.borrow()),
        ("POST", Some("/notes")) => {
            let note: Note = req.try_json_up_to(MAX_NOTE_BYTES).await?;
            let mut notes = app.notes.borrow_mut();
            res.status(201).header("Location", format!("/notes/{}", notes.len())).json(&note);
            notes.push(note);
        }
        ("GET", Some("/notes/{id}")) => {
            let id = found.and_then(|found| found.params.get("id")?.parse::<usize>().ok());
            match app.notes.borrow().get(id.unwrap_or(usize::MAX)) {
                Some(note) => res.json(note),
                None => res.status(404).json(&json!({ "error": "there is no such note" })),
            }
        }
        ("POST", Some("/uploads")) => res.status(201).json(&store(req, &app.uploads_path).await?),
        // A stranger may have uploaded this page, so its scripts must not run as ours.
        (_, Some("/uploads/{name}")) => {
            app.uploads.serve(req, res.header("Content-Security-Policy", "sandbox"));
        }
        _ => app.site.serve(req, res),
    }
    Ok(())
}

/// Streams each file of a form to disk, no faster than the disk takes it. Returns their names.
async fn store(req: &Request, folder: &Path) -> Outcome<Vec<String>> {
    let boundary = multer::parse_boundary(req.header("Content-Type").unwrap_or_default())?;
    let limit = multer::SizeLimit::new().whole_stream(MAX_UPLOAD_BYTES);
    let limits = multer::Constraints::new().size_limit(limit);
    let mut form = multer::Multipart::with_constraints(req.reader(), boundary, limits);
    let mut names = Vec::new();
    while let Some(mut field) = form.next_field().await? {
        // The name is the client's, so only its last part is used, and it cannot be a hidden one.
        let name = field.file_name().unwrap_or_default().rsplit(['/', '\\', ':']).next();
        let name = name.unwrap_or_default().trim_start_matches('.').to_owned();
        if name.is_empty() {
            continue;
        }
        // Until it is whole it is hidden, and it is removed if this function leaves early.
        let (folder, path) = (folder.to_owned(), folder.join(&name));
        let mut draft = spawn_blocking(|| tempfile::NamedTempFile::new_in(folder)).await??;
        while let Some(chunk) = field.chunk().await? {
            draft = spawn_blocking(move || draft.write_all(&chunk).map(|()| draft)).await??;
        }
        spawn_blocking(|| draft.persist_noclobber(path).map_err(|it| it.error)).await??;
        log(format!("stored {name:?}"));
        names.push(name);
    }
    Ok(names)
}

/// The errors that we expect get an answer that explains them. The rest stay logged 500s.
fn answer_error(error: &(dyn Error + 'static), _: &Request, res: &Response) {
    let status = match (error.downcast_ref().map(io::Error::kind), error.downcast_ref()) {
        (Some(ErrorKind::FileTooLarge), _) => 413,
        (_, Some(multer::Error::StreamSizeExceeded { .. })) => 413,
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
        let uploads_path = root.join(".uploads");
        std::fs::create_dir_all(&uploads_path)?;
        let (site, uploads) =
            (Folder::open(root)?, Folder::open(&uploads_path)?.prefix("/uploads"));
        let mut routes = matchit::Router::new();
        for pattern in ["/notes", "/notes/{id}", "/uploads", "/uploads/{name}"] {
            routes.insert(pattern, pattern).map_err(io::Error::other)?;
        }
        let app = Rc::new(App { routes, notes: RefCell::default(), site, uploads, uploads_path });

        let mut last_id = 0;
        let server = http::create_async_server(move |req, res| {
            last_id += 1;
            REQUEST_ID.scope_async(last_id, handle(Rc::clone(&app), req, res))
        });
        #[cfg(unix)]
        for signal in [tidewheel::process::Signal::INT, tidewheel::process::Signal::TERM] {
            tidewheel::process::on_signal(signal, move |listener| {
                listener.cancel();
                server.close().then(|it| log::info!("stopped; {} connections were cut", it.cut));
            })?;
        }
        Ok(server.on_error(answer_error).listen(address)?.local_addr())
    })
}
