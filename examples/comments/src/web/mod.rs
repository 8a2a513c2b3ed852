//! The HTTP server: which handler gets a request, and how JSON goes in and out.

mod graphql;
mod guard;
mod rest;
mod schema;

use std::io;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tidewheel::http::{self, Request, Response};

use crate::comment::MAX_CHARACTERS;
use crate::error::{Error, Result};
use crate::service::Service;
use graphql::GraphQl;

/// The longest comment fits even if each character is written as two `\u` escapes.
const MAX_BODY_BYTES: usize = 128 * 1024;
const _: () = assert!(MAX_CHARACTERS * 12 < MAX_BODY_BYTES);
/// With the limit on a body, it bounds the memory that clients can take.
const MAX_CONNECTIONS: usize = 10_000;

struct Site {
    service: Rc<Service>,
    graphql: GraphQl,
    local_names_only: bool,
}

pub fn server(service: Rc<Service>, local_names_only: bool) -> http::Server {
    let site = Rc::new(Site { service, graphql: GraphQl::new(), local_names_only });
    let server = http::create_async_server(move |req, res| {
        let site = Rc::clone(&site);
        async move {
            if let Err(Error { status, message }) = site.route(&req, &res).await {
                // Each API's clients look for the cause in a place of their own.
                let body = match req.path() {
                    "/" | "/graphql" | "/graphql/" => json!({ "errors": [{ "message": message }] }),
                    _ => json!({ "error": message }),
                };
                send(&res, status, &body);
            }
            Ok(())
        }
    });
    server.set_max_connections(MAX_CONNECTIONS)
}

impl Site {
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
            ("GET", "" | "/graphql", _) => {
                graphql::send_graphiql(res);
                return Ok(());
            }
            ("POST", "" | "/graphql", _) => return self.graphql.answer(service, req, res).await,
            (_, _, Some(_)) => "GET, HEAD, DELETE",
            (_, "" | "/graphql" | "/comments", _) => "GET, HEAD, POST",
            _ => return Err(Error::new(404, "no such path; try /comments or /graphql")),
        };
        res.header("Allow", allowed);
        Err(Error::new(405, format!("the method must be one of {allowed}")))
    }
}

/// Reads the body as a JSON object, whatever its `Content-Type`: `curl -d` calls everything a form.
async fn read_object(req: &Request) -> Result<Map<String, Value>> {
    let body = req.try_bytes_up_to(MAX_BODY_BYTES).await.map_err(|error| {
        Error::new(if error.kind() == io::ErrorKind::FileTooLarge { 413 } else { 400 }, error)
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
    send_json(res, status, &serde_json::to_string(body).expect("a reply is plain data"));
}

fn send_json(res: &Response, status: u16, json: &str) {
    if status == 503 {
        res.header("Retry-After", "1");
    }
    res.status(status)
        .header("Content-Type", "application/json; charset=utf-8")
        .header("X-Content-Type-Options", "nosniff")
        // A copy in a browser or a proxy would be out of a delete's reach.
        .header("Cache-Control", "no-store")
        .end(json);
}
