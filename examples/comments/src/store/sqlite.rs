//! SQLite, through rusqlite.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::params_from_iter;
use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};

use super::connection::{Changed, Connection, Value};

/// Keeps a second server off the file, since neither would hear of the other's deletes. The lock
/// ends with the process, however that ends, and does not hinder other tools such as a backup.
pub fn lock(database: &Path) -> io::Result<File> {
    let path = database.with_added_extension("lock");
    let cannot =
        |error: io::Error| io::Error::other(format!("cannot lock {}: {error}", path.display()));
    let file = File::create(&path).map_err(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(cannot(error)),
        Err(TryLockError::WouldBlock) => Err(io::Error::other(format!(
            "{} is in use by another comments process; stop that one, or share MySQL instead",
            database.display()
        ))),
    }
}

pub fn connect(path: &Path, timeout: Duration) -> io::Result<rusqlite::Connection> {
    let open = || {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(timeout)?;
        // FULL puts each commit on the disk before it is acknowledged.
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        Ok(connection)
    };
    open().map_err(|error: rusqlite::Error| {
        io::Error::other(format!("cannot open {}: {error}", path.display()))
    })
}

impl Connection for rusqlite::Connection {
    fn query(&mut self, sql: &str, values: &[Value]) -> io::Result<Vec<Vec<Value>>> {
        let mut statement = self.prepare_cached(sql).map_err(io::Error::other)?;
        let width = statement.column_count();
        let read = |row: &rusqlite::Row<'_>| (0..width).map(|column| row.get(column)).collect();
        let rows = statement.query_map(params_from_iter(values), read).map_err(io::Error::other)?;
        rows.map(|row| row.map_err(io::Error::other)).collect()
    }

    fn execute(&mut self, sql: &str, values: &[Value]) -> io::Result<Changed> {
        let mut statement = self.prepare_cached(sql).map_err(io::Error::other)?;
        let rows = statement.execute(params_from_iter(values)).map_err(io::Error::other)?;
        Ok(Changed { rows: rows as u64, new_id: self.last_insert_rowid() })
    }

    fn run_script(&mut self, sql: &str) -> io::Result<()> {
        self.execute_batch(sql).map_err(|error| match error {
            // Its own text would quote the whole script.
            rusqlite::Error::SqlInputError { msg, .. } => io::Error::other(msg),
            other => io::Error::other(other),
        })
    }

    fn is_alive(&mut self) -> bool {
        true
    }
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Integer(number) => number.to_sql(),
            Self::Text(text) => text.to_sql(),
        }
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value {
            ValueRef::Integer(number) => Ok(Self::Integer(number)),
            other => String::column_result(other).map(Self::Text),
        }
    }
}
