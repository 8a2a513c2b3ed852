//! MySQL and MariaDB, through the mysql crate.

use std::io;
use std::net::ToSocketAddrs;
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, Row};

use super::connection::{Changed, Connection, Value, unexpected_value};
use crate::settings::Mysql;
use crate::workers::PATIENCE;

pub fn connect(settings: &Mysql, timeout: Duration) -> io::Result<Conn> {
    let cannot = |cause: &dyn std::fmt::Display, suspects: &str| {
        io::Error::other(format!("cannot use MySQL: {cause}; check {suspects}"))
    };
    let options = OptsBuilder::new()
        .tcp_port(settings.port)
        .user(Some(&settings.username))
        .pass(Some(&settings.password))
        .db_name(Some(&settings.database))
        .prefer_socket(false)
        .tcp_connect_timeout(Some(PATIENCE))
        .read_timeout(Some(timeout))
        .write_timeout(Some(timeout))
        // Whatever the server's defaults, text must stay whole and an answer must mean a commit.
        .init(vec!["SET NAMES utf8mb4", "SET autocommit = 1"]);

    // The crate gives up at a name's first address, and `localhost` often has two.
    let addresses = (&*settings.host, settings.port).to_socket_addrs();
    let mut failure = cannot(&"the name has no address", "DB_HOST");
    for address in addresses.map_err(|error| cannot(&error, "DB_HOST"))? {
        match Conn::new(options.clone().ip_or_hostname(Some(address.ip().to_string()))) {
            Ok(connection) => return Ok(connection),
            Err(mysql::Error::MySqlError(refusal)) => {
                return Err(cannot(&refusal.message, suspects_for(refusal.code)));
            }
            Err(error) => failure = cannot(&error, "DB_HOST and DB_PORT"),
        }
    }
    Err(failure)
}

fn suspects_for(error_code: u16) -> &'static str {
    const NO_RIGHT_TO_DATABASE: u16 = 1044;
    const UNKNOWN_DATABASE: u16 = 1049;
    match error_code {
        NO_RIGHT_TO_DATABASE | UNKNOWN_DATABASE => "DB_NAME",
        _ => "DB_USERNAME and DB_PASSWORD",
    }
}

impl Connection for Conn {
    fn query(&mut self, sql: &str, values: &[Value]) -> io::Result<Vec<Vec<Value>>> {
        let rows: Vec<Row> = self.exec(sql, to_mysql(values)).map_err(io::Error::other)?;
        rows.into_iter().map(|row| row.unwrap().into_iter().map(from_mysql).collect()).collect()
    }

    fn execute(&mut self, sql: &str, values: &[Value]) -> io::Result<Changed> {
        self.exec_drop(sql, to_mysql(values)).map_err(io::Error::other)?;
        Ok(Changed { rows: self.affected_rows(), new_id: self.last_insert_id().cast_signed() })
    }

    fn run_script(&mut self, sql: &str) -> io::Result<()> {
        // One at a time, so that no error is missed. No script has a `;` but between statements.
        let mut statements = sql.split(';').filter(|it| !it.trim().is_empty());
        statements.try_for_each(|statement| self.query_drop(statement).map_err(io::Error::other))
    }

    fn is_alive(&mut self) -> bool {
        self.ping().is_ok()
    }
}

fn to_mysql(values: &[Value]) -> Vec<mysql::Value> {
    let convert = |value: &Value| match value {
        Value::Integer(number) => number.into(),
        Value::Text(text) => text.into(),
    };
    values.iter().map(convert).collect()
}

fn from_mysql(value: mysql::Value) -> io::Result<Value> {
    match value {
        mysql::Value::Int(number) => Ok(Value::Integer(number)),
        other => mysql::from_value_opt(other).map(Value::Text).map_err(|_| unexpected_value()),
    }
}
