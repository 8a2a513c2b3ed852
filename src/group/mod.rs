//! One server on several loops, for when one core is not enough.
//! *(feature `net`)*
//!
//! Each loop stays single-threaded and builds its own server, with its own state. Nothing is
//! shared unless the builder shares it.
//!
//! ```
//! use tidewheel::group::{self, Layout};
//! use tidewheel::net;
//!
//! tidewheel::run(|| {
//!     let group = group::listen("127.0.0.1:0", Layout::Workers(2), |worker| {
//!         Ok(net::create_server(move |socket| {
//!             socket.write(format!("this is worker {worker}\n"));
//!             socket.end();
//!         }))
//!     })?;
//!     group.close().then(|report| println!("{report:?}"));
//!     Ok(())
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod boss;
mod worker;

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use boss::Boss;
use worker::Worker;

use crate::error::explain;
use crate::extend::{has_loop, loop_local};
use crate::net::{self, Address, CLOSE_TIMEOUT, CloseReport, ToAddress, tcp};
use crate::stream::copy_error;
use crate::stream::outcomes::{Outcomes, forgotten};
use crate::{Promise, Resolver, Watch, Watcher, promise};

/// How a group's connections reach its loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// The calling loop does everything.
    Single,
    /// The calling loop is the boss: it accepts, and deals the connections out in turn to this many
    /// worker loops. Each worker's cap on connections holds.
    Workers(usize),
    /// This many worker loops each accept on the same port, and the system spreads the connections.
    /// Only Linux does, so elsewhere it is an error.
    SharedPort(usize),
}

/// A server that a group can run: `net`'s, and so a pipeline's, or HTTP's.
pub trait Serve: Copy + 'static {
    /// The server that takes the connections.
    fn net(&self) -> net::Server;

    /// Closes gracefully, cutting what is left after `limit`.
    fn close_within(&self, limit: Duration) -> Promise<CloseReport>;
}

impl Serve for net::Server {
    fn net(&self) -> Self {
        *self
    }

    fn close_within(&self, limit: Duration) -> Promise<CloseReport> {
        Self::close_within(self, limit)
    }
}

/// Listens at `address`. `build` is called once on each serving loop, with that loop's number, and
/// returns a server that does not listen yet.
///
/// This blocks until every loop has started, so call it from the main script.
///
/// # Errors
///
/// If the address cannot be used, or if `build` fails, or panics on a worker. Nothing is left running.
#[track_caller]
pub fn listen<S: Serve>(
    address: impl ToAddress,
    layout: Layout,
    build: impl Fn(usize) -> io::Result<S> + Send + Sync + 'static,
) -> io::Result<Group> {
    start(&address.to_address()?, layout, false, build)
}

/// [`listen`] that with [`Layout::SharedPort`] joins any group that is on the port already, even in
/// another process, as a restart without a gap needs.
#[track_caller]
pub fn listen_alongside<S: Serve>(
    address: impl ToAddress,
    layout: Layout,
    build: impl Fn(usize) -> io::Result<S> + Send + Sync + 'static,
) -> io::Result<Group> {
    start(&address.to_address()?, layout, true, build)
}

#[track_caller]
fn start<S: Serve>(
    address: &Address,
    layout: Layout,
    may_join: bool,
    build: impl Fn(usize) -> io::Result<S> + Send + Sync + 'static,
) -> io::Result<Group> {
    crate::error::refuse_if_simulated("a group")?;
    let (build, is_shared) = (Arc::new(build), matches!(layout, Layout::SharedPort(_)));
    let explain = |error| explain(format_args!("cannot listen on {address}"), error);
    let bind = |local| tcp::bind(local, u32::MAX, is_shared).map_err(explain);
    let local = address.to_local().map_err(explain)?;
    if is_shared && !may_join {
        // A shared port would let a second group join this one unnoticed. A plain bind finds it taken.
        tcp::bind(local, 0, false).map_err(explain)?;
    }
    let listener = bind(local)?;
    let local_addr = listener.local_addr()?;

    let mut members = Members::default();
    match layout {
        Layout::Workers(0) | Layout::SharedPort(0) => {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "a group needs at least one worker",
            ));
        }
        Layout::Single => {
            let server = build(0)?;
            server.net().listen_std(listener)?;
            members.local = Some(server.net());
            members.close_local = Some(Rc::new(move |limit| server.close_within(limit)));
        }
        Layout::Workers(count) => {
            for number in 0..count {
                members.workers.push(Worker::start(number, Arc::clone(&build), None)?);
            }
            members.boss = Some(Boss::start(listener, &members.workers)?);
        }
        Layout::SharedPort(count) => {
            let mut first = Some(listener);
            for number in 0..count {
                let listener = first.take().map_or_else(|| bind(local_addr), Ok)?;
                members.workers.push(Worker::start(number, Arc::clone(&build), Some(listener))?);
            }
        }
    }
    Ok(Group { members: Watcher::new(Rc::new(RefCell::new(members))), local_addr })
}

/// A handle to a group, which keeps the calling loop alive until it is closed. If that loop is
/// dropped first, the workers are stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    members: Watcher,
    local_addr: SocketAddr,
}

/// How many connections each closed group cut.
type History = Outcomes<io::Result<usize>, 1024>;
type CloseServer = Rc<dyn Fn(Duration) -> Promise<CloseReport>>;

#[derive(Default)]
struct Members {
    local: Option<net::Server>,
    close_local: Option<CloseServer>,
    boss: Option<Boss>,
    workers: Vec<Worker>,
    /// Those who wait for the close, once it has begun.
    waiting: Vec<Resolver<io::Result<CloseReport>>>,
}

impl Watch for RefCell<Members> {
    fn kind(&self) -> &'static str {
        "group"
    }

    fn detail(&self) -> String {
        format!("{} workers", self.borrow().workers.len())
    }
}

impl Group {
    /// The address that it listens on, with the port that was picked.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// Closes every loop's server gracefully, and resolves when the workers' threads have ended.
    ///
    /// A worker ends when it has nothing left to do, and at [`CLOSE_TIMEOUT`] at the latest, so
    /// unref its intervals. The result is an error if callbacks on a worker have panicked.
    pub fn close(&self) -> Promise<io::Result<CloseReport>> {
        self.close_within(CLOSE_TIMEOUT)
    }

    /// [`close`](Self::close) with a deadline of your own.
    pub fn close_within(&self, limit: Duration) -> Promise<io::Result<CloseReport>> {
        let open = self.members.get::<RefCell<Members>>().filter(|_| !self.members.is_closed());
        let Some(shared) = open else {
            let history = has_loop().then(loop_local::<History>);
            let report = history.and_then(|it| it.find(self.members, report_of));
            return Promise::resolved(report.unwrap_or_else(|| Err(forgotten("group"))));
        };
        let close_local = shared.borrow().close_local.clone(); // It may be the user's code.
        let local = close_local.map(|close| close(limit).map(Ok));
        let (mut members, (promise, resolver)) = (shared.borrow_mut(), promise());
        members.boss.take().into_iter().for_each(Boss::stop);
        let reports = members.workers.iter_mut().map(|worker| worker.close_within(limit));
        let reports = Promise::all(reports.chain(local));
        members.waiting.push(resolver);
        // A later call only brings the deadline forward, and shares the first one's report.
        if members.waiting.len() == 1 {
            let (group, shared) = (self.members, Rc::clone(&shared));
            reports.then(move |reports| {
                let cut: io::Result<usize> =
                    reports.into_iter().map(|report| Ok(report?.cut)).sum();
                for resolver in shared.take().waiting {
                    resolver.resolve(report_of(&cut));
                }
                loop_local::<History>().remember(group, cut);
                group.close();
            });
        }
        promise.describe_errors()
    }

    /// Lets the calling loop end while the workers serve, which stops them.
    pub fn unref(&self) -> Self {
        self.set_referenced(false)
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        self.set_referenced(true)
    }

    fn set_referenced(&self, referenced: bool) -> Self {
        if let Some(members) = self.members.set_referenced(referenced).get::<RefCell<Members>>() {
            let members = members.borrow();
            members.boss.as_ref().map(|boss| boss.acceptor.set_referenced(referenced));
            members.local.map(|server| server.set_referenced(referenced));
        }
        *self
    }
}

fn report_of(cut: &io::Result<usize>) -> io::Result<CloseReport> {
    cut.as_ref().map(|&cut| CloseReport { cut }).map_err(copy_error)
}
