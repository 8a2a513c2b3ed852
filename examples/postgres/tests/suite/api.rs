//! The notes API, as its clients see it.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use futures_util::future::{join, join_all};
use postgres_example::Database;
use redis_link::testing::Process;
use tidewheel::{net, spawn_blocking};

use crate::postgres::Postgres;

struct Api {
    address: String,
    process: Process,
}

fn command(url: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_postgres-example"));
    command.arg("127.0.0.1:0").env("DATABASE_URL", url);
    command
}

impl Api {
    fn start(url: &str, log: Stdio) -> Self {
        let mut process = Process(command(url).stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap();
        Self { address: line.unwrap().replace("listening on ", ""), process }
    }

    async fn ask(&self, line: &str, body: &str) -> (u16, String) {
        let socket = net::connect(self.address.as_str());
        socket.write(format!("{line} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
        let reply = socket.text().await.unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.trim().to_owned())
    }
}

pub async fn a_note_is_made_read_listed_and_deleted() {
    let postgres = Postgres::new();
    let api = Api::start(&postgres.url(), Stdio::inherit());
    let note = r#"{"id":1,"text":"é'); --"}"#;
    assert_eq!(api.ask("POST /notes", r#"{"text": "é'); --"}"#).await, (201, note.into()));
    assert_eq!(api.ask("GET /notes/1", "").await, (200, note.into()));
    assert_eq!(api.ask("GET /notes", "").await, (200, format!("[{note}]")));
    assert_eq!(api.ask("DELETE /notes/1", "").await, (200, note.into()));
    for line in ["GET /notes/1", "DELETE /notes/1", "GET /notes/x", "GET /"] {
        assert_eq!(api.ask(line, "").await.0, 404, "{line}");
    }
    for body in ["", "{}", r#"{"text": 1}"#, r#"{"text": "\u0000"}"#] {
        assert_eq!(api.ask("POST /notes", body).await.0, 400, "{body}");
    }
}

pub async fn it_outlives_restarts_and_keeps_every_acknowledged_note() {
    let postgres = Arc::new(Postgres::new());
    let api = Api::start(&postgres.url(), Stdio::null());
    let mut acknowledged = Vec::new();
    for mode in ["fast", "immediate", "fast"] {
        let is_up = Cell::new(true);
        let write_until_it_is_down = async |_| {
            let mut notes = Vec::new();
            while is_up.get() {
                match api.ask("POST /notes", r#"{"text": "a"}"#).await {
                    (201, note) => notes.push(note),
                    (status, _) => assert_eq!(status, 503),
                }
            }
            notes
        };
        let stop = async {
            assert_eq!(api.ask("POST /notes", r#"{"text": "a"}"#).await.0, 201);
            let postgres = Arc::clone(&postgres);
            spawn_blocking(move || postgres.stop(mode).unwrap()).await.unwrap();
            is_up.set(false);
        };
        acknowledged
            .extend(join(join_all((0..8).map(write_until_it_is_down)), stop).await.0.concat());
        assert_eq!(api.ask("GET /notes", "").await.0, 503);
        postgres.start();
    }
    assert!(!acknowledged.is_empty());
    for note in acknowledged {
        let id = note.split([':', ',']).nth(1).unwrap();
        assert_eq!(api.ask(&format!("GET /notes/{id}"), "").await, (200, note));
    }
    // Now no request comes between the loss and the return.
    postgres.stop("immediate").unwrap();
    postgres.start();
    assert_eq!(api.ask("GET /notes", "").await.0, 200);
}

pub async fn a_query_that_hangs_is_given_up() {
    let postgres = Postgres::new();
    let api = Api::start(&postgres.url(), Stdio::null());
    assert_eq!(api.ask("GET /notes", "").await.0, 200);
    let rival = Database::new(&postgres.url(), "BEGIN").unwrap();
    rival.query("LOCK TABLE notes", &[]).await.unwrap();
    let replies = join_all((0..4).map(|_| api.ask("GET /notes", ""))).await;
    assert!(replies.iter().all(|(status, _)| *status == 503), "{replies:?}");
    rival.query("COMMIT", &[]).await.unwrap();
    assert_eq!(api.ask("GET /notes", "").await.0, 200);
}

pub async fn wrong_settings_are_named() {
    for url in ["postgres://h:port/", "postgres:///notes"] {
        let output = command(url).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(output.stderr.starts_with(b"error: DATABASE_URL: "), "{output:?}");
    }
    let postgres = Postgres::new();
    let mut api = Api::start(&postgres.url().replace("secret", "guess"), Stdio::piped());
    assert_eq!(api.ask("GET /notes", "").await.0, 503);
    api.process.0.kill().unwrap();
    let logged = std::io::read_to_string(api.process.0.stderr.take().unwrap()).unwrap();
    assert!(logged.contains("password authentication failed"), "{logged}");
}
