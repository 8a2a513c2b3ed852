//! A place to run the program: a folder, its settings, and the servers that they point to.

mod client;
mod database;
mod proxy;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use comments::settings::Variables;
use mysql::prelude::Queryable;
use mysql::{Conn, Row};
use redis_link::Frame;
use redis_link::testing::{Process, wait_until};
use tempfile::{NamedTempFile, TempDir};

pub use client::{App, Reply};
pub use database::{Database, Engine, PASSWORD, write_certificates};
pub use proxy::Proxy;
pub use redis_link::testing::Redis;

pub struct Site {
    pub folder: TempDir,
    pub variables: Variables,
    pub database: Option<Arc<Database>>,
    redis: Option<Redis>,
}

impl Site {
    pub fn sqlite() -> Self {
        let variables = [("APP_PORT".to_owned(), "0".to_owned())].into();
        Self { folder: TempDir::new().unwrap(), variables, database: None, redis: None }
    }

    /// A Redis of its own, and a new, migrated database on the suite's server of that engine.
    pub fn mysql(engine: &'static Engine) -> Self {
        let mut site = Self::sqlite();
        let redis = Redis::start(Some("r3dis"));
        site.set("REDIS_HOST", "127.0.0.1").set("REDIS_PORT", redis.port);
        site.set("REDIS_PASSWORD", "r3dis").redis = Some(redis);
        site.move_to(engine.shared()).run(&["migrate"]).unwrap();
        site
    }

    /// Points the settings at a new, empty database.
    pub fn move_to(&mut self, server: Arc<Database>) -> &mut Self {
        self.set("DB_HOST", "127.0.0.1").set("DB_PORT", server.port);
        self.set("DB_USERNAME", database::USER).set("DB_PASSWORD", PASSWORD);
        self.set("DB_NAME", server.create_database());
        self.database = Some(server);
        self
    }

    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.variables.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn database(&self) -> Arc<Database> {
        self.database.clone().unwrap()
    }

    pub fn redis(&mut self) -> &mut Redis {
        self.redis.as_mut().unwrap()
    }

    /// Starts an instance whose `DB_PORT` or `REDIS_PORT` leads through a proxy.
    pub fn start_behind_proxy(&mut self, port_variable: &str) -> (App, Proxy) {
        let port: u16 = self.variables[port_variable].parse().unwrap();
        let proxy = Proxy::to(port);
        let app = self.set(port_variable, proxy.port).start();
        self.set(port_variable, port);
        (app, proxy)
    }

    pub fn start(&self) -> App {
        let log = NamedTempFile::new().unwrap();
        let child = self.command().stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn();
        let mut process = Process(child.unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
        let line = line.expect("the program stopped").unwrap();
        App { address: line.strip_prefix("listening on http://").unwrap().to_owned(), process, log }
    }

    /// Runs the program to its end. Returns what it printed, or the one line of its complaint.
    pub fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = self.command();
        command
            .args(arguments)
            .env("RUST_LOG", "off")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let Process(child) = &mut Process(command.spawn().unwrap());
        wait_until("the program stopped", || child.try_wait().unwrap().is_some());
        if child.wait().unwrap().success() {
            return Ok(std::io::read_to_string(child.stdout.take().unwrap()).unwrap());
        }
        let complaint = std::io::read_to_string(child.stderr.take().unwrap()).unwrap();
        assert_eq!(complaint.lines().count(), 1, "{complaint}");
        Err(complaint)
    }

    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], cause: &str) {
        let complaint = self.run(arguments).unwrap_err();
        assert!(complaint.contains(cause) && !complaint.contains("secret"), "{complaint}");
    }

    /// Changes the database behind the program's back.
    pub fn sql(&self, script: &str) {
        if self.database.is_none() {
            return self.open_sqlite().execute_batch(script).unwrap();
        }
        let mut connection = self.open_mysql();
        script.split_terminator(";\n").for_each(|sql| connection.query_drop(sql).unwrap());
    }

    /// The definition and the rows of every table.
    pub fn dump(&self) -> Vec<String> {
        if self.database.is_none() {
            let file = self.open_sqlite();
            let rows_of = |table| {
                let mut query = file.prepare(&format!("SELECT * FROM {table}")).unwrap();
                let width = query.column_count();
                let cells = |row: &rusqlite::Row<'_>| (0..width).map(|at| row.get(at)).collect();
                let rows: Result<Vec<Vec<rusqlite::types::Value>>, _> =
                    query.query_map([], cells).unwrap().collect();
                format!("{:?}", rows.unwrap())
            };
            let tables = ["sqlite_schema", "sqlite_sequence", "comments", "comments_format"];
            return tables.map(rows_of).into();
        }
        let mut connection = self.open_mysql();
        let tables: Vec<String> = connection.query("SHOW TABLES").unwrap();
        let describe = |table| {
            let query = format!("SHOW CREATE TABLE {table}");
            let (_, definition): (String, String) = connection.query_first(query).unwrap().unwrap();
            let rows: Vec<Row> = connection.query(format!("SELECT * FROM {table}")).unwrap();
            let cells = rows.into_iter().flat_map(Row::unwrap).map(|cell| cell.as_sql(false));
            format!("{definition} {:?}", Vec::from_iter(cells))
        };
        tables.into_iter().map(describe).collect()
    }

    fn open_sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("comments.db")).unwrap()
    }

    fn open_mysql(&self) -> Conn {
        let mut connection = self.database().connect();
        connection.select_db(&self.variables["DB_NAME"]).unwrap();
        connection
    }

    /// The key and value that Redis has for a comment.
    pub fn in_redis(&mut self, id: i64) -> Option<(String, String)> {
        let text = |frame| match frame {
            Frame::BulkString(bytes) => String::from_utf8(bytes).ok(),
            _ => None,
        };
        let pattern = format!("comments:{}:*:{id}", self.variables["DB_NAME"]);
        let Frame::Array(mut keys) = self.redis().ask(&["KEYS", &pattern]) else { panic!() };
        let key = text(keys.pop()?)?;
        text(self.redis().ask(&["GET", &key])).map(|value| (key, value))
    }

    /// Reads a comment until it is in the cache.
    pub fn warm(&mut self, app: &App, id: i64) {
        wait_until("the comment is cached", || {
            assert_eq!(app.show(id).status, 200);
            self.redis.is_none() || self.in_redis(id).is_some_and(|(_, value)| value.ends_with('}'))
        });
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_comments"));
        command.current_dir(&self.folder).env_clear().envs(&self.variables);
        command
    }
}
