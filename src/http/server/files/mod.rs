//! Sending a file, or serving a folder.
//!
//! A request passes through four steps: `url_path` names the file, `lookup` opens it, `head` chooses
//! the status and the fields, and `body` sends the bytes. Whatever touches the file system goes
//! through `disk`, which tries it on the loop and moves it to the pool if it would have to wait.

mod batch;
mod body;
mod conditions;
mod disk;
mod head;
mod lookup;
mod open_file;
mod ranges;
mod url_path;
mod validators;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use lookup::{Found, Root, Wanted};
use open_file::OpenFile;

use super::{Request, Response};
use crate::error::{copy_error, explain};
use crate::extend::has_loop;
use crate::http::message::negotiation::accepted_codings;
use crate::http::message::status::reason_phrase;
use crate::queue_microtask;

/// A folder whose files can be served. Clones are cheap, and any thread can use one.
/// *(feature `files`)*
///
/// No path or link leads out of it. Names that begin with a dot are not served, except for
/// `.well-known` at the top. Each request gets the file as it is then.
///
/// ```no_run
/// use tidewheel::http::{self, Folder};
///
/// tidewheel::run(|| {
///     let folder = Folder::open("public")?.cache_control("no-cache");
///     http::create_server(move |req, res| folder.serve(&req, &res)).listen("127.0.0.1:8000")?;
///     Ok(())
/// })?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Folder(Arc<Settings>);

#[derive(Clone, Debug)]
struct Settings {
    root: Arc<Root>,
    /// With a slash before it and none after.
    prefix: Option<String>,
    index_page: Option<String>,
    cache_control: Option<String>,
    precompressed: bool,
}

impl Folder {
    /// Checks that `path` is a folder that can be read. That blocks, so do it as the program starts.
    ///
    /// The folder is known by its path, so it may be replaced later, or be a link that is moved.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let root = Root::new(path)
            .map_err(|error| explain(format_args!("cannot serve {}", path.display()), error))?;
        Ok(Self(Arc::new(Settings {
            root: Arc::new(root),
            prefix: None,
            index_page: Some("index.html".into()),
            cache_control: None,
            precompressed: true,
        })))
    }

    /// Serves the folder under a path such as `/static`. Other paths are not found.
    #[must_use]
    pub fn prefix(self, prefix: &str) -> Self {
        let names = prefix.split('/').filter(|name| !name.is_empty());
        self.with(|settings| settings.prefix = Some(names.flat_map(|name| ["/", name]).collect()))
    }

    /// The file that answers for a folder, which is `index.html` by default. With `None`, a folder
    /// is not found.
    #[must_use]
    pub fn index_page<'a>(self, name: impl Into<Option<&'a str>>) -> Self {
        self.with(|settings| settings.index_page = name.into().map(str::to_owned))
    }

    /// The `Cache-Control` of each file whose response has none yet. Errors do not get it.
    #[must_use]
    pub fn cache_control(self, value: &str) -> Self {
        self.with(|settings| settings.cache_control = Some(value.to_owned()))
    }

    /// Whether `NAME.br`, `NAME.zst` or `NAME.gz` is sent for `NAME`, if the client accepts it and
    /// it is not older. It is by default.
    #[must_use]
    pub fn precompressed(self, precompressed: bool) -> Self {
        self.with(|settings| settings.precompressed = precompressed)
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Answers `req` with the file that its path names, or with 404. A method other than `GET` or
    /// `HEAD` gets 405. There is nothing to wait for: [`Response::on_finish`] tells how it has gone.
    #[track_caller]
    pub fn serve(&self, req: &Request, res: &Response) {
        self.serve_or(req, res, |req, res| {
            if only_reads(&req) {
                refuse(&res, 404);
            } else {
                refuse(res.header("Allow", "GET, HEAD"), 405);
            }
        });
    }

    /// [`serve`](Self::serve), but what would get 404 or 405 goes to `otherwise`, with the response
    /// untouched. It is never called inside this call.
    #[track_caller]
    pub fn serve_or(
        &self,
        req: &Request,
        res: &Response,
        otherwise: impl FnOnce(Request, Response) + 'static,
    ) {
        if !has_loop() {
            return;
        }
        let (Self(settings), req, res) = (self.clone(), req.clone(), res.clone());
        let Some(wanted) = settings.wanted_by(&req) else {
            return queue_microtask(move || otherwise(req, res));
        };
        batch::look_up(wanted, move |found| match found {
            _ if res.is_finished() => {} // The client has left, or a deadline has answered.
            Ok(Found::File(file)) => send(res, file, Some(&settings)),
            Ok(Found::Folder) if settings.index_page.is_some() && !req.path().ends_with('/') => {
                redirect_to_slash(&req, &res);
            }
            Err(error) if !disk::is_missing(error) => refuse_or_fail(&res, error),
            // As a callback of its own, it cannot panic in the middle of other requests.
            _ => queue_microtask(move || otherwise(req, res)),
        });
    }
}

impl Settings {
    fn wanted_by(&self, req: &Request) -> Option<Wanted> {
        let path = only_reads(req).then(|| req.path())?;
        let path = self.prefix.as_ref().map_or(Some(path), |prefix| path.strip_prefix(prefix))?;
        let mut name = url_path::to_relative(path)?;
        if path.ends_with('/') {
            name.push(self.index_page.as_ref()?);
        }
        let codings = match self.precompressed && req.header("accept-encoding").is_some() {
            true => accepted_codings(req.fields(), &lookup::CODINGS),
            false => Vec::new(),
        };
        Some(Wanted::Within { root: Arc::clone(&self.root), name: name.into(), codings })
    }
}

impl Response {
    /// Answers with the file at `path`, or with 404 if there is none. There is nothing to wait for.
    /// *(feature `files`)*
    ///
    /// A `Content-Type` that is set already stays. So does a status other than 200, and then the
    /// whole file is sent, whatever conditions or ranges the request has.
    ///
    /// The path is trusted. For one that comes from the client, use a [`Folder`].
    #[track_caller]
    pub fn send_file(&self, path: impl AsRef<Path>) {
        if !has_loop() {
            return;
        }
        let res = self.clone();
        batch::look_up(Wanted::Trusted(path.as_ref().into()), move |found| match found {
            _ if res.is_finished() => {}
            Ok(Found::File(file)) => send(res, file, None),
            Ok(Found::Folder) => refuse(&res, 404),
            Err(error) => refuse_or_fail(&res, error),
        });
    }
}

fn send(res: Response, file: &OpenFile, folder: Option<&Settings>) {
    if res.headers_sent() {
        res.fail("too late to send a file: the response has begun");
    } else if let Some(body) = head::prepare(&res, file, folder) {
        body::send(res, &file.contents, body);
    }
}

fn only_reads(req: &Request) -> bool {
    matches!(req.method(), "GET" | "HEAD")
}

/// Relative links in a folder's page work only if its URL ends in a slash.
fn redirect_to_slash(req: &Request, res: &Response) {
    // The location is relative, since a path such as `//elsewhere` would name another host.
    let name = req.path().rsplit('/').next().unwrap_or_default();
    let query = req.query().map(|query| format!("?{query}")).unwrap_or_default();
    res.status(301).header("Location", format!("./{name}/{query}")).end("");
}

fn refuse_or_fail(res: &Response, error: &io::Error) {
    match error.kind() {
        _ if disk::is_missing(error) => refuse(res, 404),
        ErrorKind::PermissionDenied => refuse(res, 403),
        kind if kind == ErrorKind::QuotaExceeded || disk::is_out_of_descriptors(error) => {
            refuse(res, 503);
        }
        _ => res.fail(explain("cannot read the file", copy_error(error))),
    }
}

/// Answers with an error, less the fields that the handler had meant for the file.
fn refuse(res: &Response, status: u16) {
    if res.headers_sent() {
        return res.fail(format!("too late to answer {status} for a file: the response has begun"));
    }
    for name in ["Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Length"] {
        res.remove_header(name);
    }
    res.status(status).header("Content-Type", "text/plain; charset=utf-8");
    res.end(format!("{}\n", reason_phrase(status)));
}
