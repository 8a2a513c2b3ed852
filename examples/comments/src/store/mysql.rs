//! MySQL and MariaDB, through the mysql crate.

use std::error::Error as _;
use std::fmt::Display;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, Error, OptsBuilder, Row, SslOpts};

use super::connection::{Changed, Connection, Value, unexpected_value};
use crate::settings::Mysql;
use crate::workers::PATIENCE;

pub fn connect(settings: &Mysql, timeout: Duration) -> io::Result<Conn> {
    let tls = settings.tls.clone().map(|tls| SslOpts::default().with_root_cert_path(tls.authority));
    let options = OptsBuilder::new()
        .ip_or_hostname(Some(&settings.host))
        .tcp_port(settings.port)
        .user(Some(&settings.username))
        .pass(Some(&settings.password))
        .db_name(Some(&settings.database))
        .ssl_opts(tls)
        .prefer_socket(false)
        .tcp_connect_timeout(Some(PATIENCE))
        .read_timeout(Some(timeout))
        .write_timeout(Some(timeout))
        // Whatever the server's defaults, text must stay whole and an answer must mean a commit.
        .init(vec!["SET NAMES utf8mb4", "SET autocommit = 1"]);

    // The crate gives up at a name's first address, and `localhost` often has two. It must have the
    // name, to check a certificate. Given a local address too, it tries all of that one's family.
    let addresses = (&*settings.host, settings.port).to_socket_addrs();
    let addresses = Vec::from_iter(addresses.map_err(|error| cannot(error, "DB_HOST"))?);
    let (mut cause, count) =
        ("no address of the host took the connection".to_owned(), addresses.len());
    for local in [SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)), (Ipv6Addr::UNSPECIFIED, 0).into()] {
        let of_family = addresses.iter().filter(|it| it.is_ipv4() == local.is_ipv4()).count();
        if of_family == 0 {
            continue;
        }
        match Conn::new(options.clone().bind_address(Some(local))) {
            Err(Error::DriverError(
                failure @ (DriverError::CouldNotConnect(_) | DriverError::ConnectTimeout),
            )) => {
                // With both families, the crate reports only that the other one does not fit `local`.
                if of_family == count {
                    cause = failure.to_string();
                }
            }
            outcome => return refuse_if_too_old(outcome.map_err(|it| explain(it, settings))?),
        }
    }
    Err(cannot(cause, "that it is running, and DB_HOST and DB_PORT"))
}

/// Before version 8, MySQL forgets its counter at a restart, and gives a deleted comment's id out again.
fn refuse_if_too_old(mut connection: Conn) -> io::Result<Conn> {
    // Asked for, since a proxy's greeting may give a version of its own.
    let version = connection.query_first("SELECT VERSION()").map_err(to_io_error)?;
    let version: String = version.unwrap_or_default();
    if version.starts_with("5.") {
        return Err(cannot(
            format!("version {version} reuses ids, so 8 or later is needed"),
            "DB_HOST",
        ));
    }
    Ok(connection)
}

/// Says why a server that took the connection cannot be used, and which settings to look at.
fn explain(error: Error, settings: &Mysql) -> io::Error {
    const NO_RIGHT_TO_DATABASE: u16 = 1044;
    const UNKNOWN_DATABASE: u16 = 1049;
    const TLS_REQUIRED: u16 = 3159;
    const LOGIN: &str = "DB_USERNAME and DB_PASSWORD";
    match error {
        Error::MySqlError(refusal) => match refusal.code {
            NO_RIGHT_TO_DATABASE | UNKNOWN_DATABASE => cannot(refusal.message, "DB_NAME"),
            TLS_REQUIRED => cannot(refusal.message, "DB_TLS"),
            _ if settings.tls.is_some() => cannot(refusal.message, LOGIN),
            // An account that requires TLS is refused in the same words as a wrong password.
            _ => cannot(refusal.message, &format!("{LOGIN}, and whether the account needs DB_TLS")),
        },
        // MySQL hides that a user is unknown by asking for a way to log in that it picks at random.
        Error::DriverError(DriverError::UnknownAuthPlugin(plugin)) => cannot(
            format!("the user is unknown, or logs in by {plugin}, which is not supported"),
            "DB_USERNAME",
        ),
        Error::DriverError(DriverError::TlsNotSupported) => cannot("it offers no TLS", "DB_TLS"),
        // The TLS handshake runs inside the first write, so its failure comes as that write's.
        error => match to_io_error(error) {
            cause if settings.tls.is_some() && cause.kind() == io::ErrorKind::InvalidData => {
                cannot(cause, "DB_TLS_CA, and that the server's certificate is for DB_HOST")
            }
            cause => cannot(cause, "DB_HOST and DB_PORT"),
        },
    }
}

/// The crate's own text for an error wraps the cause in the names of its types.
fn to_io_error(error: Error) -> io::Error {
    match error {
        Error::IoError(cause) => cause,
        Error::CodecError(codec) => {
            match codec.source().and_then(|it| it.downcast_ref::<io::Error>()) {
                Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
                None => io::Error::other(codec),
            }
        }
        Error::MySqlError(refusal) => io::Error::other(refusal),
        Error::DriverError(cause) => io::Error::other(cause),
        Error::TlsError(cause) => io::Error::new(io::ErrorKind::InvalidData, cause),
        other => io::Error::other(other),
    }
}

fn cannot(cause: impl Display, suspects: &str) -> io::Error {
    io::Error::other(format!("cannot use MySQL: {cause}; check {suspects}"))
}

impl Connection for Conn {
    fn query(&mut self, sql: &str, values: &[Value]) -> io::Result<Vec<Vec<Value>>> {
        let rows: Vec<Row> = self.exec(sql, to_mysql(values)).map_err(to_io_error)?;
        rows.into_iter().map(|row| row.unwrap().into_iter().map(from_mysql).collect()).collect()
    }

    fn execute(&mut self, sql: &str, values: &[Value]) -> io::Result<Changed> {
        self.exec_drop(sql, to_mysql(values)).map_err(to_io_error)?;
        Ok(Changed { rows: self.affected_rows(), new_id: self.last_insert_id().cast_signed() })
    }

    fn run_script(&mut self, sql: &str) -> io::Result<()> {
        // One at a time, so that no error is missed. No script has a `;` but between statements.
        let mut statements = sql.split(';').filter(|it| !it.trim().is_empty());
        statements.try_for_each(|statement| self.query_drop(statement).map_err(to_io_error))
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
