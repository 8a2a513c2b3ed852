//! The little that the two databases must have in common, so that each query is written once.
//! Everything here blocks.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::{mysql, sqlite};
use crate::settings::{Backend, Mysql};

pub enum Value {
    Integer(i64),
    Text(String),
}

pub struct Changed {
    pub rows: u64,
    pub new_id: i64,
}

pub trait Connection: Send {
    /// Runs one statement, with `values` in the place of its `?`s.
    fn query(&mut self, sql: &str, values: &[Value]) -> io::Result<Vec<Vec<Value>>>;
    /// The same for a change. Outside a transaction, it is committed when this returns.
    fn execute(&mut self, sql: &str, values: &[Value]) -> io::Result<Changed>;
    /// Runs several statements, up to the first that fails.
    fn run_script(&mut self, sql: &str) -> io::Result<()>;
    fn is_alive(&mut self) -> bool;
}

pub fn unexpected_value() -> io::Error {
    io::Error::other("the database holds a value of a type that this program does not write")
}

/// Where connections come from.
pub enum Database {
    Sqlite { path: PathBuf, timeout: Duration, _lock: File },
    Mysql { settings: Mysql, timeout: Duration },
}

impl Database {
    /// `timeout` bounds each wait of its connections.
    pub fn open(backend: &Backend, timeout: Duration) -> io::Result<Self> {
        Ok(match backend {
            Backend::Sqlite(path) => {
                Self::Sqlite { path: path.clone(), timeout, _lock: sqlite::lock(path)? }
            }
            Backend::Mysql { mysql, .. } => Self::Mysql { settings: Mysql::clone(mysql), timeout },
        })
    }

    pub fn connect(&self) -> io::Result<Box<dyn Connection>> {
        Ok(match self {
            Self::Sqlite { path, timeout, .. } => Box::new(sqlite::connect(path, *timeout)?),
            Self::Mysql { settings, timeout } => Box::new(mysql::connect(settings, *timeout)?),
        })
    }
}
