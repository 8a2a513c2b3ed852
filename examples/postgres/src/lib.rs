//! One connection to PostgreSQL, through tokio-postgres, on the loop's own thread and socket.
//!
//! Queries from any number of handlers are pipelined on it. When it is lost, the queries in flight
//! fail and the next one opens another. None is sent twice, since a write may have taken effect.

use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::net::{self, Socket};
use tokio::sync::Mutex;
use tokio_postgres::config::Host;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls, Row};

/// For a query, with any connecting that it needs. A database that hangs must not hold requests for ever.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub type Failure = Box<dyn Error>;

pub struct Database {
    config: Config,
    address: (String, u16),
    /// Run on each new connection.
    setup: &'static str,
    /// Locked while connecting, so that a crowd of queries opens one connection.
    current: Mutex<Option<Rc<Connection>>>,
}

struct Connection {
    client: Client,
    socket: Socket,
}

impl Database {
    /// Reads `url`. It connects at the first query.
    pub fn new(url: &str, setup: &'static str) -> Result<Self, Failure> {
        let config: Config = url.parse()?;
        let [Host::Tcp(host)] = config.get_hosts() else {
            return Err("it must name one host, to be reached by TCP".into());
        };
        let address = (host.clone(), config.get_ports().first().copied().unwrap_or(5432));
        Ok(Self { config, address, setup, current: Mutex::default() })
    }

    pub async fn query(
        &self,
        statement: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>, Failure> {
        let mut socket_in_use = None;
        let work = async {
            let connection = self.connection(&mut socket_in_use).await?;
            Ok(connection.client.query_typed(statement, parameters).await?)
        };
        tidewheel::timeout(TIME_LIMIT, work).await.unwrap_or_else(|timed_out| {
            // Answers come in order, so every later query would wait behind this one.
            socket_in_use.inspect(Socket::destroy);
            Err(timed_out.into())
        })
    }

    async fn connection(&self, in_use: &mut Option<Socket>) -> Result<Rc<Connection>, Failure> {
        let mut current = self.current.lock().await;
        if let Some(open) = current.as_ref().filter(|it| !it.client.is_closed()) {
            *in_use = Some(open.socket);
            return Ok(Rc::clone(open));
        }
        let socket = *in_use.insert(net::connect((self.address.0.as_str(), self.address.1)));
        let (client, driver) = self.config.connect_raw(socket.into_async(), NoTls).await?;
        tidewheel::spawn(async {
            if let Err(error) = driver.await {
                log::warn!("the connection to the database was lost: {}", with_causes(&error));
            }
        });
        client.batch_execute(self.setup).await?;
        Ok(Rc::clone(current.insert(Rc::new(Connection { client, socket }))))
    }
}

/// tokio-postgres names only the kind of an error, and leaves the rest to its source.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The code on the manual's page is compiled here, where the libraries that it shows are at hand.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/tokio-libraries.md")]
struct Manual;
