//! The comments in their database. Each call is one job on a worker thread, with one connection.
//!
//! There are never more connections than threads. A connection that meets an error is dropped, and
//! the next job makes another, which is all the recovery there is.

mod connection;
pub mod migrations;
mod mysql;
mod sqlite;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use crate::comment::{Comment, Id};
use crate::error::{Error, Result};
use crate::health::Health;
use crate::settings::Backend;
use crate::workers::{PATIENCE, Workers};
use connection::{Connection, Database, Value};
use migrations::Format;

/// Enough to keep a server busy, and few enough for a dozen instances under its default of 151.
const MYSQL_CONNECTIONS: usize = 10;

const INSERT: &str = "INSERT INTO comments (content, created_at) VALUES (?, ?)";
const FIND: &str = "SELECT id, content, created_at FROM comments WHERE id = ?";
/// It seeks in the primary key, so a page costs the same wherever it is and however many there are.
const NEWEST: &str =
    "SELECT id, content, created_at FROM comments WHERE id <= ? ORDER BY id DESC LIMIT ?";
const DELETE: &str = "DELETE FROM comments WHERE id = ?";

pub(crate) struct Store {
    workers: Workers,
    connections: Arc<Connections>,
    /// A database that is read-only or full fails at one of these and not the other.
    reading: Health,
    writing: Health,
}

impl Store {
    pub async fn open(backend: Backend) -> io::Result<(Self, Format)> {
        // SQLite has one writer at a time, and a queue is a fairer wait than its retries.
        let threads = if matches!(backend, Backend::Sqlite(_)) { 1 } else { MYSQL_CONNECTIONS };
        let workers = Workers::new("database", threads);
        let opening = workers.run(move || {
            let database = Database::open(&backend, PATIENCE)?;
            let mut connection = database.connect()?;
            let format = migrations::prepare(&backend, &mut *connection)?;
            log::info!("using {backend}");
            Ok((Connections { idle: Mutex::new(vec![connection]), database }, format))
        });
        let (connections, format) = opening.await?;
        let connections = Arc::new(connections);
        let reading = Health::new("reading from the database");
        let writing = Health::new("writing to the database");
        Ok((Self { workers, connections, reading, writing }, format))
    }

    pub async fn insert(&self, content: String) -> Result<Comment> {
        self.run(&self.writing, move |connection| {
            let now = Timestamp::now().as_millisecond();
            let values = [Value::Text(content.clone()), Value::Integer(now)];
            comment(connection.execute(INSERT, &values)?.new_id, content, now)
        })
        .await
    }

    pub async fn find(&self, id: Id) -> Result<Option<Comment>> {
        self.run(&self.reading, move |connection| Ok(select(connection, FIND, [id])?.pop())).await
    }

    pub async fn newest(&self, count: usize, before: Option<Id>) -> Result<Vec<Comment>> {
        let highest = before.map_or(Id::MAX, |id| id - 1);
        let bounds = [highest, count as i64];
        self.run(&self.reading, move |connection| select(connection, NEWEST, bounds)).await
    }

    /// Comments never change, so the two statements need no transaction. Of two callers that both
    /// read the row, only the one that deletes it returns it.
    pub async fn delete(&self, id: Id) -> Result<Option<Comment>> {
        self.run(&self.writing, move |connection| {
            let Some(comment) = select(connection, FIND, [id])?.pop() else { return Ok(None) };
            Ok((connection.execute(DELETE, &[Value::Integer(id)])?.rows > 0).then_some(comment))
        })
        .await
    }

    async fn run<T: Send + 'static>(
        &self,
        health: &Health,
        job: impl FnOnce(&mut dyn Connection) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let connections = Arc::clone(&self.connections);
        let outcome = self.workers.run(move || connections.lend(job));
        let outcome = outcome.timeout(PATIENCE).await.flatten();
        if outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::ResourceBusy) {
            return Err(Error::unavailable("the database is busy; try again"));
        }
        health.record(&outcome);
        // The cause may name hosts and users, so it is for the log alone.
        outcome.map_err(|_| Error::unavailable("the database is unavailable; try again"))
    }
}

struct Connections {
    idle: Mutex<Vec<Box<dyn Connection>>>,
    database: Database,
}

impl Connections {
    fn lend<T>(&self, job: impl FnOnce(&mut dyn Connection) -> io::Result<T>) -> io::Result<T> {
        let idle = self.idle().pop();
        // Asked first, because a statement cannot be tried twice: it may have run before it failed.
        let mut connection = match idle.map(|mut idle| (idle.is_alive(), idle)) {
            Some((true, connection)) => connection,
            dead => {
                // What broke one has broken the rest, and finding that out can take each a timeout.
                let _others = dead.map(|_| std::mem::take(&mut *self.idle()));
                self.database.connect()?
            }
        };
        let outcome = job(&mut *connection)?;
        self.idle().push(connection);
        Ok(outcome)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<dyn Connection>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn select<const N: usize>(
    connection: &mut dyn Connection,
    sql: &str,
    numbers: [i64; N],
) -> io::Result<Vec<Comment>> {
    let rows = connection.query(sql, &numbers.map(Value::Integer))?.into_iter();
    rows.map(|row| match <[Value; 3]>::try_from(row) {
        Ok([Value::Integer(id), Value::Text(content), Value::Integer(created_at)]) => {
            comment(id, content, created_at)
        }
        _ => Err(connection::unexpected_value()),
    })
    .collect()
}

fn comment(id: Id, content: String, milliseconds: i64) -> io::Result<Comment> {
    let created_at = Timestamp::from_millisecond(milliseconds).map_err(io::Error::other)?;
    Ok(Comment { id, content, created_at: format!("{created_at:.3}") })
}
