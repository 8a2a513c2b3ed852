//! A small API for notes, kept in PostgreSQL. It outlives the database's restarts.
//!
//!     DATABASE_URL=postgres://me:secret@localhost/notes cargo run --release -p postgres-example [ADDRESS]
//!
//! | Request | Answer |
//! |---|---|
//! | `POST /notes` with `{"text": "..."}` | 201 and the note |
//! | `GET /notes` | The newest 100 |
//! | `GET /notes/ID`, `DELETE /notes/ID` | The note, or 404 |
//!
//! While the database cannot be reached, the answer is 503.

#[path = "../../support/mod.rs"]
mod support;

use std::io;
use std::rc::Rc;

use postgres_example::{Database, Failure, with_causes};
use serde::{Deserialize, Serialize};
use tidewheel::http::{self, Request, Response};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS notes
    (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, text text NOT NULL)";

/// A list holds 100 notes, so this also bounds the size of an answer.
const MAX_BODY_BYTES: usize = 64 * 1024;

#[derive(Deserialize)]
struct NewNote {
    text: String,
}

#[derive(Serialize)]
struct Note {
    id: i64,
    text: String,
}

impl From<&Row> for Note {
    fn from(row: &Row) -> Self {
        Self { id: row.get("id"), text: row.get("text") }
    }
}

fn refuse(res: &Response, status: u16, why: &str) {
    res.status(status).header("Content-Type", "text/plain").end(format!("{why}\n"));
}

async fn handle(database: Rc<Database>, req: Request, res: Response) -> Result<(), Failure> {
    let id = req.path().strip_prefix("/notes/").and_then(|id| id.parse::<i64>().ok());
    let by_id = async |statement| database.query(statement, &[(&id, Type::INT8)]).await;
    let is_list = (req.method(), req.path()) == ("GET", "/notes");
    let rows = match (req.method(), req.path(), id) {
        _ if is_list => database.query("SELECT * FROM notes ORDER BY id DESC LIMIT 100", &[]).await,
        ("GET", _, Some(_)) => by_id("SELECT * FROM notes WHERE id = $1").await,
        ("DELETE", _, Some(_)) => by_id("DELETE FROM notes WHERE id = $1 RETURNING *").await,
        ("POST", "/notes", _) => {
            let NewNote { text } = req.json().await?;
            if text.contains('\0') {
                refuse(&res, 400, "text: PostgreSQL cannot store the character U+0000");
                return Ok(());
            }
            res.status(201);
            let insert = "INSERT INTO notes (text) VALUES ($1) RETURNING *";
            database.query(insert, &[(&text, Type::TEXT)]).await
        }
        _ => Ok(Vec::new()),
    };
    match rows.as_deref() {
        Ok(rows) if is_list => res.json(&rows.iter().map(Note::from).collect::<Vec<_>>()),
        Ok([row]) => res.json(&Note::from(row)),
        Ok(_) => refuse(&res, 404, "not found"),
        Err(error) => {
            log::warn!("{} {}: {}", req.method(), req.path(), with_causes(&**error));
            refuse(&res, 503, "the database is unavailable");
        }
    }
    Ok(())
}

fn open_database() -> Result<Database, Failure> {
    Database::new(&std::env::var("DATABASE_URL")?, SCHEMA)
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let bad_url = |error: Failure| format!("DATABASE_URL: {}", with_causes(&*error));
        let database = Rc::new(open_database().map_err(bad_url).map_err(io::Error::other)?);
        let server = http::create_async_server(move |req, res| handle(database.clone(), req, res));
        server.set_limits(http::Limits { max_body: MAX_BODY_BYTES, ..Default::default() });
        Ok(server.listen(address)?.local_addr())
    })
}
