//! Looking up host names.
//!
//! The system's resolver blocks, for many seconds when a name server is down. It gets a pool of
//! its own, so that stuck look-ups cannot hold up files or `spawn_blocking`.

use std::cell::RefCell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};

use dns_lookup::{AddrInfoHints, LookupError, LookupErrorKind, SockType, getaddrinfo};

use super::network::{self, Resolve};
use crate::error::explain;
use crate::{BlockingPool, JobHandle, Promise};

/// A look-up's thread only waits, so a good many can be afforded.
const MAX_LOOKUPS_AT_ONCE: usize = 32;

static POOL: LazyLock<BlockingPool> =
    LazyLock::new(|| BlockingPool::new("tidewheel-dns", MAX_LOOKUPS_AT_ONCE));

thread_local! {
    pub(super) static RESOLVER: RefCell<Resolve> = RefCell::new(Arc::new(ask_the_system));
}

/// The addresses of `host`, the best first. There is at least one, or an error that names the host:
/// `NotFound` if there is no such name, and `ResourceBusy` if no name server answered, so that it is
/// worth trying again.
#[must_use = "a look-up is cancelled when dropped: await it, or call `then`"]
#[track_caller]
pub fn lookup(host: &str) -> Promise<io::Result<Vec<IpAddr>>> {
    let ips = |found: Vec<SocketAddr>| found.iter().map(SocketAddr::ip).collect();
    start_lookup(host).0.map(move |found| found.map(ips)).describe_errors()
}

/// Replaces the system's resolver for this thread's look-ups, `connect`'s included. `resolve` runs
/// on another thread, and may block.
pub fn set_resolver(resolve: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static) {
    network::current().set_resolver(Arc::new(move |host| {
        Ok(resolve(host)?.into_iter().map(|ip| (ip, 0).into()).collect())
    }));
}

#[track_caller]
pub(super) fn start_lookup(host: &str) -> (Promise<io::Result<Vec<SocketAddr>>>, JobHandle) {
    // After an outage, the queue is full of look-ups whose callers have given up.
    let (promise, job) = POOL.try_spawn_cancellable(blocking_lookup(host));
    let same_job = job.clone();
    (promise.cancel_on_drop(move || same_job.cancel()), job)
}

/// The look-up itself, which any thread can run. It gives at least one address.
pub(super) fn blocking_lookup(host: &str) -> impl FnOnce() -> io::Result<Vec<SocketAddr>> + use<> {
    let (host, look_up) = (host.to_owned(), network::current().look_up(host));
    move || {
        let found = look_up().and_then(|addresses| match addresses.is_empty() {
            true => Err(io::Error::new(io::ErrorKind::NotFound, "it has no address")),
            false => Ok(addresses),
        });
        found.map_err(|error| explain(format_args!("cannot look up {host}"), error))
    }
}

fn ask_the_system(host: &str) -> io::Result<Vec<SocketAddr>> {
    let hints = AddrInfoHints { socktype: SockType::Stream.into(), ..AddrInfoHints::default() };
    let found = getaddrinfo(Some(host), None, Some(hints)).map_err(with_its_kind)?;
    found.map(|info| Ok(info?.sockaddr)).collect()
}

/// std's look-up would give every failure the same kind.
fn with_its_kind(error: LookupError) -> io::Error {
    let kind = match error.kind() {
        LookupErrorKind::System | LookupErrorKind::IO => return error.into(),
        LookupErrorKind::Again => io::ErrorKind::ResourceBusy,
        LookupErrorKind::Memory => io::ErrorKind::OutOfMemory,
        _ => io::ErrorKind::NotFound,
    };
    io::Error::new(kind, io::Error::from(error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::ToAddress;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_passing_failure_is_told_from_a_missing_name() {
        const EAI_NONAME: i32 = -2;
        const EAI_AGAIN: i32 = -3;
        let kinds = [EAI_NONAME, EAI_AGAIN].map(|it| with_its_kind(LookupError::new(it)).kind());
        assert_eq!(kinds, [io::ErrorKind::NotFound, io::ErrorKind::ResourceBusy]);
    }

    #[test]
    fn a_scope_is_kept_whether_it_is_a_number_or_a_name() {
        RESOLVER.set(Arc::new(|host| {
            assert_eq!(host, "fe80::1%eth7");
            Ok(vec!["[fe80::1%7]:0".parse().unwrap()])
        }));
        for text in ["[fe80::1%7]:80", "[fe80::1%eth7]:80"] {
            let local = text.to_address().unwrap().to_local().unwrap();
            assert_eq!(local.to_string(), "[fe80::1%7]:80");
        }
    }
}
