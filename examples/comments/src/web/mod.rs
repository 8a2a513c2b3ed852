//! The HTTP server: which handler gets a request, and how JSON goes in and out.

mod graphql;
mod guard;
mod page;
mod rest;
mod schema;

use std::error::Error as StdError;
use std::io;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tidewheel::http::{self, Request, Response};

use crate::comment::MAX_CHARACTERS;
use crate::error::{Error, Result};
use crate::logging::{REQUEST_NUMBER, log_access};
use crate::service::Service;
use graphql::GraphQl;

/// The longest comment fits even if each character is written as two `\u` escapes.
const MAX_BODY_BYTES: usize = 128 * 1024;
const _: () = assert!(MAX_CHARACTERS * 12 < MAX_BODY_BYTES);
const MAX_CONNECTIONS: usize = 10_000;

struct Site {
    service: Rc<Service>,
    graphql: GraphQl,
    local_names_only: bool,
}

pub fn server(service: Rc<Service>, local_names_only: bool) -> http::Server {
    let site = Rc::new(Site { service, graphql: GraphQl::new(), local_names_only });
    let mut requests = 0;
    let server = http::create_async_server(move |req, res| {
        requests += 1;
        REQUEST_NUMBER.scope_async(requests, Rc::clone(&site).handle(req, res))
    });
    server.on_error(answer_error).set_max_connections(MAX_CONNECTIONS)
}

/// Any error but our own is a fault, which the server logs and answers with 500.
fn answer_error(error: &(dyn StdError + 'static), req: &Request, res: &Response) {
    let Some(Error { status, message }) = error.downcast_ref() else { return };
    // Each API's clients look for the cause in a place of their own.
    let body = match req.path() {
        "/" | "/graphql" | "/graphql/" => json!({ "errors": [{ "message": message }] }),
        _ => json!({ "error": message }),
    };
    send(res, *status, &body);
}

impl Site {
    async fn handle(
        self: Rc<Self>,
        req: Request,
        res: Response,
    ) -> std::result::Result<(), Box<dyn StdError>> {
        log_access(&req, &res);
        Ok(self.route(&req, &res).await?)
    }

    async fn route(&self, req: &Request, res: &Response) -> Result<()> {
        if self.local_names_only {
            guard::refuse_foreign_name(req)?;
        }
        let method = if req.method() == "HEAD" { "GET" } else { req.method() };
        if method != "GET" {
            guard::refuse_other_sites(req)?;
        }
        let path = req.path().strip_suffix('/').unwrap_or(req.path());
        let service = &self.service;
        let allowed = match (method, path, path.strip_prefix("/comments/")) {
            ("GET", _, Some(id)) => return rest::show(service, id, res).await,
            ("DELETE", _, Some(id)) => return rest::delete(service, id, res).await,
            ("GET", "/comments", _) => return rest::list(service, req, res).await,
            ("POST", "/comments", _) => return rest::create(service, req, res).await,
            ("GET", "" | "/graphql", _) => return page::html(res),
            ("GET", "/page.js", _) => return page::script(res),
            ("POST", "" | "/graphql", _) => return self.graphql.answer(service, req, res).await,
            (_, _, Some(_)) => "GET, HEAD, DELETE",
            (_, "" | "/graphql" | "/comments", _) => "GET, HEAD, POST",
            (_, "/page.js", _) => "GET, HEAD",
            _ => return Err(Error::new(404, "no such path; try /comments or /graphql")),
        };
        res.header("Allow", allowed);
        Err(Error::new(405, format!("the method must be one of {allowed}")))
    }
}

/// Reads the body as a JSON object, whatever its `Content-Type`: `curl -d` calls everything a form.
/// It does without `Request::json` so as to take UTF-16 too, which Windows PowerShell saves files in.
async fn read_object(req: &Request) -> Result<Map<String, Value>> {
    let body = req.try_bytes_up_to(MAX_BODY_BYTES).await.map_err(|error| {
        let status = match error.kind() {
            io::ErrorKind::FileTooLarge => 413,
            io::ErrorKind::OutOfMemory => 503,
            io::ErrorKind::TimedOut => 408,
            _ => 400,
        };
        Error::new(status, error)
    })?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&body);
    if is_damaged {
        return Err(Error::bad_request("the body is not UTF-8 text"));
    }
    match serde_json::from_str(&text) {
        Ok(Value::Object(members)) => Ok(members),
        Ok(_) => Err(Error::bad_request("the body must be one JSON object")),
        Err(error) => Err(Error::bad_request(format!("the body is not JSON: {error}"))),
    }
}

fn send(res: &Response, status: u16, body: &impl Serialize) {
    json_head(res, status).json(body);
}

/// For what is JSON already: a cached comment, or a reply that a worker has written.
fn send_json(res: &Response, status: u16, json: String) {
    json_head(res, status).end_shared(json);
}

fn json_head(res: &Response, status: u16) -> &Response {
    if status == 503 {
        res.header("Retry-After", "1");
    }
    res.status(status)
        .header("Content-Type", "application/json; charset=utf-8")
        .header("X-Content-Type-Options", "nosniff")
        // A copy in a browser or a proxy would be out of a delete's reach.
        .header("Cache-Control", "no-store")
}
