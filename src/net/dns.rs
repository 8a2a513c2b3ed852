//! Looking up host names.
//!
//! The system's resolver blocks, for many seconds when a name server is down. It gets a pool of
//! its own, so that stuck look-ups cannot hold up files or `spawn_blocking`.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};

use crate::error::explain;
use crate::{BlockingPool, JobHandle, Promise};

/// A look-up's thread only waits, so a good many can be afforded.
const MAX_LOOKUPS_AT_ONCE: usize = 32;

static POOL: LazyLock<BlockingPool> =
    LazyLock::new(|| BlockingPool::new("tidewheel-dns", MAX_LOOKUPS_AT_ONCE));

type Resolve = Arc<dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync>;

thread_local! {
    static RESOLVER: RefCell<Resolve> = RefCell::new(Arc::new(ask_the_system));
}

/// The addresses of `host`, the best first. There is at least one, or an error that names the host:
/// `NotFound`, if the resolver had no answer.
#[must_use = "a look-up is cancelled when dropped: await it, or call `then`"]
#[track_caller]
pub fn lookup(host: &str) -> Promise<io::Result<Vec<IpAddr>>> {
    start_lookup(host).0
}

/// Replaces the system's resolver for this thread's look-ups, `connect`'s included. `resolve` runs
/// on another thread, and may block.
pub fn set_resolver(resolve: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static) {
    RESOLVER.set(Arc::new(resolve));
}

#[track_caller]
pub(super) fn start_lookup(host: &str) -> (Promise<io::Result<Vec<IpAddr>>>, JobHandle) {
    let (host, resolve) = (host.to_owned(), RESOLVER.with_borrow(Arc::clone));
    // It is cancellable because after an outage, the queue is full of look-ups whose callers have given up.
    let (promise, job) = POOL.try_spawn_cancellable(move || {
        let found = resolve(&host).and_then(|addresses| match addresses.is_empty() {
            true => Err(io::Error::new(io::ErrorKind::NotFound, "it has no address")),
            false => Ok(addresses),
        });
        found.map_err(|error| explain(format_args!("cannot look up {host}"), error))
    });
    let same_job = job.clone();
    (promise.cancel_on_drop(move || same_job.cancel()), job)
}

fn ask_the_system(host: &str) -> io::Result<Vec<IpAddr>> {
    // std gives the resolver's failures no kind, and a program could not tell them from others.
    let found = (host, 0).to_socket_addrs().map_err(|error| match error.raw_os_error() {
        Some(_) => error,
        None => io::Error::new(io::ErrorKind::NotFound, error),
    });
    Ok(found?.map(|address| address.ip()).collect())
}
