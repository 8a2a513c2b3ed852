//! TCP as a transport, and all that differs about it between systems.

use std::io::{self, IoSlice, Read};
use std::net::{IpAddr, Ipv6Addr, Shutdown, SocketAddr};
use std::time::Duration;

use mio::Interest;
use mio::net::{TcpListener, TcpStream};
use socket2::{Domain, SockRef, Type};

use super::acceptor::Incoming;
use super::network::{self, Attempt, TcpOption};
use crate::Watcher;
use crate::stream::{Socket, Transport};

/// Linux promises that a short read drains a stream socket, and passes no-delay from a listener
/// on to its connections. Elsewhere we assume neither.
const LINUX: bool = cfg!(target_os = "linux");

/// Both interests, once: with edge triggering an idle socket is silent anyway. Urgent data ends a
/// read early, so where short reads are trusted we must hear of it.
pub(super) const INTEREST: Interest = cfg_select! {
    target_os = "linux" => Interest::READABLE.add(Interest::WRITABLE).add(Interest::PRIORITY),
    _ => Interest::READABLE.add(Interest::WRITABLE),
};

/// A write to a departed peer must be an error and not a SIGPIPE, which ends a host program that
/// has not ignored it. Apple's systems do that with a socket option, which mio sets.
const NO_SIGNAL: i32 = cfg_select! {
    all(unix, not(target_vendor = "apple")) => libc::MSG_NOSIGNAL,
    _ => 0,
};

/// Holds the last bytes back so that the FIN, or the start of a file, can leave in the same packet.
const MORE_FOLLOWS: i32 = cfg_select! {
    target_os = "linux" => libc::MSG_MORE,
    _ => 0,
};

/// The most that Linux takes.
const MAX_KEEP_ALIVE: Duration = Duration::from_secs(32_767);

pub(crate) struct Tcp {
    pub stream: TcpStream,
    /// The peer's address is kept, because the system forgets it when the peer resets. In this form
    /// it takes about half the room of a `SocketAddr`.
    peer_ip: Ipv6Addr,
    peer_port: u16,
}

pub(super) fn send(socket: SockRef<'_>, parts: &[IoSlice<'_>], flags: i32) -> io::Result<usize> {
    match parts {
        [only] => socket.send_with_flags(only, flags | NO_SIGNAL),
        _ => socket.send_vectored_with_flags(parts, flags | NO_SIGNAL),
    }
}

impl Tcp {
    fn new(stream: TcpStream, peer: SocketAddr) -> Self {
        let peer_ip = match peer.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { stream, peer_ip, peer_port: peer.port() }
    }

    /// An IPv4 peer is given as such, though `[::]` shows it as `::ffff:1.2.3.4`.
    pub fn peer(&self) -> SocketAddr {
        // Only a link-local address has a scope, and only the system knows it.
        let scoped = self.peer_ip.is_unicast_link_local().then(|| self.stream.peer_addr().ok());
        scoped.flatten().unwrap_or((self.peer_ip.to_canonical(), self.peer_port).into())
    }

    fn send(&self, parts: &[IoSlice<'_>], flags: i32) -> io::Result<usize> {
        // On Windows, mio re-arms an interest only when it sees the `WouldBlock` itself.
        self.stream.try_io(|| send(SockRef::from(&self.stream), parts, flags))
    }
}

impl Transport for Tcp {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        watcher.register(&mut self.stream, INTEREST)
    }

    fn close(&mut self, watcher: Watcher) {
        let _ = watcher.deregister(&mut self.stream); // Fails only if `open` did.
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send(parts, 0)
    }

    fn write_last(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send(parts, MORE_FOLLOWS)
    }

    fn write_before_file(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send(parts, MORE_FOLLOWS)
    }

    #[cfg(unix)]
    fn plain_socket(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        Some(std::os::fd::AsFd::as_fd(&self.stream))
    }

    fn shutdown(&mut self) -> io::Result<()> {
        // "Not connected" is only the symptom of a reset that nobody has read yet.
        self.stream.shutdown(Shutdown::Write).map_err(|error| self.take_error().unwrap_or(error))
    }

    fn reset(&mut self) {
        let _ = SockRef::from(&self.stream).set_linger(Some(Duration::ZERO)); // It is closing anyway.
    }

    fn take_error(&mut self) -> Option<io::Error> {
        self.stream.take_error().unwrap_or_else(Some)
    }

    fn short_read_drains(&self) -> bool {
        LINUX
    }

    #[cfg(target_os = "linux")]
    fn undelivered_bytes(&self) -> usize {
        let ask = |local| super::send_queue::unacknowledged(local, self.peer());
        self.local_addr().and_then(ask).unwrap_or(0)
    }

    fn peer_addr(&self) -> Option<SocketAddr> {
        Some(self.peer())
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        self.stream.local_addr().ok()
    }
}

impl Socket {
    /// Takes over a connected TCP stream, such as one that another thread accepted.
    #[track_caller]
    pub fn from_std(stream: std::net::TcpStream) -> io::Result<Self> {
        crate::error::refuse_if_simulated("one of the system's own sockets")?;
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let peer = stream.peer_addr()?;
        Ok(Self::new(Tcp::new(TcpStream::from_std(stream), peer)))
    }

    /// Whether small writes are sent without waiting for an acknowledgement. They are by default:
    /// the write queue already gathers them.
    pub fn set_no_delay(&self, no_delay: bool) -> io::Result<()> {
        self.set_tcp_option(TcpOption::NoDelay(no_delay))
    }

    /// Has the system probe a peer that has been silent for `idle`, and close the socket if it has
    /// vanished. `None` turns that off, which is the default. Systems count whole seconds, so `idle`
    /// is rounded up, and it can be at most 32,767 s, or about nine hours.
    pub fn set_keep_alive(&self, idle: Option<Duration>) -> io::Result<()> {
        let Some(idle) = idle else {
            return self.set_tcp_option(TcpOption::KeepAlive(None));
        };
        if idle > MAX_KEEP_ALIVE {
            let message =
                format!("a keep-alive time must be from 1s to {MAX_KEEP_ALIVE:?}, not {idle:?}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let seconds = Duration::from_secs((idle.as_secs_f64().ceil() as u64).max(1));
        self.set_tcp_option(TcpOption::KeepAlive(Some(seconds)))
    }

    /// Has the system take no more while it holds `bytes` that it has yet to send. Those that are on
    /// their way do not count, so a long, fast link still fills. It applies only to real TCP on Linux.
    #[cfg(feature = "http2")]
    pub(crate) fn limit_unsent_bytes(&self, bytes: u32) {
        #[cfg(target_os = "linux")]
        self.with_transport(|transport| {
            let tcp = network::lowest::<Tcp>(transport)?;
            SockRef::from(&tcp.stream).set_tcp_notsent_lowat(bytes).ok()
        });
        #[cfg(not(target_os = "linux"))]
        let _ = bytes;
    }

    fn set_tcp_option(&self, option: TcpOption) -> io::Result<()> {
        let result = self.with_transport(|it| network::current().set_option(it, option));
        result.flatten().unwrap_or_else(|| {
            Err(io::Error::new(io::ErrorKind::NotConnected, "not an open TCP socket"))
        })
    }
}

pub(super) fn set_option(transport: &dyn Transport, option: TcpOption) -> Option<io::Result<()>> {
    let socket = SockRef::from(&network::lowest::<Tcp>(transport)?.stream);
    Some(match option {
        TcpOption::NoDelay(no_delay) => socket.set_tcp_nodelay(no_delay),
        TcpOption::KeepAlive(None) => socket.set_keepalive(false),
        TcpOption::KeepAlive(Some(idle)) => {
            socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(idle))
        }
    })
}

pub(super) fn connect(peer: SocketAddr, watcher: Watcher) -> io::Result<Tcp> {
    let mut stream = TcpStream::connect(peer)?;
    stream.set_nodelay(true)?;
    watcher.register(&mut stream, Interest::WRITABLE)?;
    Ok(Tcp::new(stream, peer))
}

impl Attempt for Tcp {
    fn outcome(&mut self) -> Option<io::Result<()>> {
        // The error first: it is told only once, and without it a failed socket looks unfinished.
        if let Some(error) = self.take_error() {
            return Some(Err(error));
        }
        // Windows knows the peer's address from the start, but refuses even an empty send until it has connected.
        let empty_send =
            || if cfg!(windows) { SockRef::from(&self.stream).send(&[]) } else { Ok(0) };
        match self.stream.peer_addr().and_then(|_| empty_send()) {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => None,
            result => Some(result.map(drop)),
        }
    }
}

pub(crate) fn bind(
    address: SocketAddr,
    backlog: u32,
    shared: bool,
) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    // On Unix this lets a server restart at once. On Windows it would let it steal a busy port.
    socket.set_reuse_address(cfg!(unix))?;
    if shared {
        share_port(&socket)?;
    }
    if address.is_ipv6() {
        socket.set_only_v6(false)?; // So `[::]` takes IPv4 too, whatever the system's default.
    }
    socket.bind(&address.into())?;
    socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
    Ok(socket.into())
}

#[cfg(target_os = "linux")]
fn share_port(socket: &socket2::Socket) -> io::Result<()> {
    socket.set_reuse_port(true)
}

/// Other systems may let the port be shared, but give every connection to one listener.
#[cfg(not(target_os = "linux"))]
fn share_port(_: &socket2::Socket) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this system does not balance a shared port"))
}

pub(crate) fn incoming(listener: std::net::TcpListener) -> io::Result<Box<dyn Incoming>> {
    listener.set_nonblocking(true)?;
    SockRef::from(&listener).set_tcp_nodelay(true)?;
    Ok(Box::new(TcpListener::from_std(listener)))
}

impl Incoming for TcpListener {
    fn open(&mut self, watcher: Watcher) -> io::Result<()> {
        watcher.register(self, Interest::READABLE)
    }

    fn close(&mut self, watcher: Watcher) {
        let _ = watcher.deregister(self); // It is dropped next, whatever happens.
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        TcpListener::local_addr(self).ok()
    }

    fn accept(&self) -> io::Result<Box<dyn Transport>> {
        let (stream, peer) = TcpListener::accept(self)?;
        if !LINUX {
            let _ = stream.set_nodelay(true); // Fails only after a reset, which reading will report.
        }
        Ok(Box::new(Tcp::new(stream, peer)))
    }
}
