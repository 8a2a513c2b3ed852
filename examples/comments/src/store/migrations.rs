//! The database's format, and the steps between its versions.
//!
//! A step that has been released is never edited: a database of any version must open in every
//! later release. The one row of `comments_format` outlives every rollback.
//!
//! MySQL cannot undo half a step, so each of its steps is written to be run again after a crash.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::Duration;

use super::connection::{Connection, Database, Value, unexpected_value};
use crate::settings::Backend;

/// Changing a large table takes a while.
const TIMEOUT: Duration = Duration::from_secs(600);

struct Step {
    up: &'static str,
    down: &'static str,
    down_drops_comments: bool,
}

struct Dialect {
    /// The step to version n is at n - 1.
    steps: &'static [Step],
    /// Counts the tables called `comments_format`.
    count_format_tables: &'static str,
    /// Counts the tables called `comments` that the first step must not take for its own.
    count_foreign_tables: &'static str,
    /// Keeps other migrations out until `finish`, or until the connection closes.
    begin: &'static str,
    /// Keeps a comment from arriving between the last look at the table and its end.
    hold_writers: &'static str,
    finish: &'static str,
}

const SQLITE: Dialect = Dialect {
    steps: &[Step {
        up: include_str!("../../migrations/sqlite/1.up.sql"),
        down: include_str!("../../migrations/sqlite/1.down.sql"),
        down_drops_comments: true,
    }],
    count_format_tables: "SELECT COUNT(*) FROM sqlite_schema WHERE name = 'comments_format'",
    count_foreign_tables: "SELECT COUNT(*) FROM sqlite_schema WHERE name = 'comments'",
    begin: "BEGIN IMMEDIATE",
    hold_writers: "",
    finish: "COMMIT",
};

const MYSQL: Dialect = Dialect {
    steps: &[Step {
        up: include_str!("../../migrations/mysql/1.up.sql"),
        down: include_str!("../../migrations/mysql/1.down.sql"),
        down_drops_comments: true,
    }],
    count_format_tables: "SELECT COUNT(*) FROM information_schema.tables \
                          WHERE table_schema = DATABASE() AND table_name = 'comments_format'",
    count_foreign_tables: "SELECT COUNT(*) FROM information_schema.tables \
                           WHERE table_schema = DATABASE() AND table_name = 'comments' \
                           AND table_comment <> 'made by comments migrate'",
    // The wait is longer than `TIMEOUT`, so it ends with the lock or with an error.
    // A lock's name has at most 64 characters. SHA2 is the one hash that every version has.
    begin: "DO GET_LOCK(CONCAT('comments ', LEFT(SHA2(DATABASE(), 256), 40)), 86400)",
    hold_writers: "LOCK TABLES comments WRITE, comments_format WRITE",
    finish: "UNLOCK TABLES; DO RELEASE_ALL_LOCKS()",
};

const CREATE_FORMAT_TABLE: &str = "CREATE TABLE IF NOT EXISTS comments_format (
    identity BIGINT NOT NULL PRIMARY KEY, version BIGINT NOT NULL, retired_id BIGINT NOT NULL)";

/// What a database says about itself.
#[derive(Default)]
pub struct Format {
    /// Drawn at random by the first migration.
    pub identity: i64,
    pub version: usize,
    /// The ids up to this one belong to comments that a rollback dropped.
    pub retired_id: i64,
}

/// Brings the database to the newest version. Returns the versions before and after.
pub fn migrate(backend: &Backend) -> io::Result<(usize, usize)> {
    let database = Database::open(backend, TIMEOUT)?;
    Migrator::new(backend, &mut *database.connect()?).migrate()
}

/// Undoes one step. Returns the versions before and after.
pub fn roll_back(backend: &Backend, may_drop_comments: bool) -> io::Result<(usize, usize)> {
    let database = Database::open(backend, TIMEOUT)?;
    Migrator::new(backend, &mut *database.connect()?).roll_back(may_drop_comments)
}

/// Sees that the database can be served. A shared one is migrated only when its owner says so.
pub(super) fn prepare(backend: &Backend, connection: &mut dyn Connection) -> io::Result<Format> {
    let mut migrator = Migrator::new(backend, connection);
    if matches!(backend, Backend::Sqlite(_)) {
        migrator.migrate()?;
    }
    let (format, newest) = (migrator.format()?.unwrap_or_default(), migrator.dialect.steps.len());
    if format.version < newest {
        return Err(io::Error::other(format!(
            "{backend} (DB_NAME) is at version {} of {newest}; run `comments migrate`",
            format.version
        )));
    }
    Ok(format)
}

struct Migrator<'a> {
    backend: &'a Backend,
    dialect: &'static Dialect,
    connection: &'a mut dyn Connection,
}

impl<'a> Migrator<'a> {
    fn new(backend: &'a Backend, connection: &'a mut dyn Connection) -> Self {
        let dialect = if matches!(backend, Backend::Sqlite(_)) { &SQLITE } else { &MYSQL };
        Self { backend, dialect, connection }
    }

    fn migrate(&mut self) -> io::Result<(usize, usize)> {
        self.connection.run_script(self.dialect.begin)?;
        let format = self.format()?;
        let before = format.as_ref().map_or(0, |format| format.version);
        if before == 0 && self.numbers(self.dialect.count_foreign_tables)? != Some([0]) {
            return Err(io::Error::other(format!(
                "a table called comments already exists in {}, and this program did not make it",
                self.backend
            )));
        }
        if format.is_none() {
            let identity = (RandomState::new().hash_one(std::process::id()) >> 1).cast_signed();
            self.connection.run_script(CREATE_FORMAT_TABLE)?;
            let insert = "INSERT INTO comments_format VALUES (?, 0, 0)";
            self.connection.execute(insert, &[Value::Integer(identity)])?;
        }
        for (step, version) in self.dialect.steps.iter().zip(1..).skip(before) {
            self.go_to(version, step.up)?;
        }
        self.connection.run_script(self.dialect.finish)?;
        Ok((before, self.dialect.steps.len()))
    }

    fn roll_back(&mut self, may_drop_comments: bool) -> io::Result<(usize, usize)> {
        self.connection.run_script(self.dialect.begin)?;
        let before = self.format()?.unwrap_or_default().version;
        let Some(after) = before.checked_sub(1) else { return Ok((0, 0)) };
        let step = &self.dialect.steps[after];
        if step.down_drops_comments {
            self.connection.run_script(self.dialect.hold_writers)?;
            if !may_drop_comments
                && let Some([count @ (1..)]) = self.numbers("SELECT COUNT(*) FROM comments")?
            {
                return Err(io::Error::other(format!(
                    "this would delete every comment in {} ({count}); to do so, add --drop-comments",
                    self.backend
                )));
            }
        }
        self.go_to(after, step.down)?;
        self.connection.run_script(self.dialect.finish)?;
        Ok((before, after))
    }

    fn go_to(&mut self, version: usize, script: &str) -> io::Result<()> {
        self.connection.run_script(script).map_err(|error| {
            io::Error::other(format!("cannot bring {} to version {version}: {error}", self.backend))
        })?;
        let record = "UPDATE comments_format SET version = ?";
        self.connection.execute(record, &[Value::Integer(version as i64)]).map(drop)
    }

    /// `None` if the database has never been migrated.
    fn format(&mut self) -> io::Result<Option<Format>> {
        if self.numbers(self.dialect.count_format_tables)? == Some([0]) {
            return Ok(None);
        }
        let row = self.numbers("SELECT identity, version, retired_id FROM comments_format")?;
        let Some([identity, version, retired_id]) = row else { return Ok(None) };
        match usize::try_from(version) {
            Ok(version) if version <= self.dialect.steps.len() => {
                Ok(Some(Format { identity, version, retired_id }))
            }
            _ => Err(io::Error::other(format!(
                "{} is at version {version}, which takes a newer release of this program",
                self.backend
            ))),
        }
    }

    /// The query's one row, if it has one.
    fn numbers<const N: usize>(&mut self, sql: &str) -> io::Result<Option<[i64; N]>> {
        let Some(row) = self.connection.query(sql, &[])?.pop() else { return Ok(None) };
        let numbers = row.into_iter().map_while(|value| match value {
            Value::Integer(number) => Some(number),
            Value::Text(_) => None,
        });
        numbers.collect::<Vec<_>>().try_into().map(Some).map_err(|_| unexpected_value())
    }
}
