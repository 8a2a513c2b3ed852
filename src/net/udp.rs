//! UDP: whole messages, with no connection and no promise of delivery.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use super::network::{self, Datagrams, UdpOption};
use super::{Address, ToAddress, lookup, udp_system};
use crate::error::explain;
use crate::stream::listener_list::CallbackList;
use crate::stream::read_buffer::ReadBuffer;
use crate::{Promise, Readiness, Resolver, TimeSlice, Watch, Watcher, promise};

/// Datagrams that may wait for room in the system's buffer. More would be stale when they left.
const MAX_QUEUED_DATAGRAMS: usize = 1024;

/// A handle to a UDP socket, which keeps the loop alive until it is closed.
///
/// ```
/// # tidewheel::run(|| {
/// let socket = tidewheel::net::UdpSocket::bind("127.0.0.1:0")?;
/// socket.on_message(move |message, from| {
///     println!("{} bytes from {from}", message.len());
///     socket.close();
/// });
/// socket.send_to("a note to myself", socket.local_addr().unwrap());
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UdpSocket(Watcher);

type MessageListeners = CallbackList<dyn FnMut(&[u8], SocketAddr)>;
type Queued = (Vec<u8>, SocketAddr, Resolver<io::Result<()>>);

struct Udp {
    /// `None` once closed, which frees the port before the close promise resolves.
    socket: RefCell<Option<Box<dyn Datagrams>>>,
    listeners: MessageListeners,
    queue: RefCell<VecDeque<Queued>>,
    /// Datagrams that wait for a look-up.
    lookups: Cell<usize>,
    /// Those who wait for the close. If there are any, it comes when all has been sent.
    closing: RefCell<Vec<Resolver<()>>>,
}

impl UdpSocket {
    /// Opens a socket at `address`. Port 0 picks a free port.
    #[track_caller]
    pub fn bind(address: impl ToAddress) -> io::Result<Self> {
        Self::open(bind(&address.to_address()?, false)?)
    }

    /// [`bind`](Self::bind) to a port that others may share, as the members of a multicast group do.
    #[track_caller]
    pub fn bind_shared(address: impl ToAddress) -> io::Result<Self> {
        Self::open(bind(&address.to_address()?, true)?)
    }

    /// Takes over a socket that is already bound.
    #[track_caller]
    pub fn from_std(socket: std::net::UdpSocket) -> io::Result<Self> {
        Self::open(udp_system::adopt(socket)?)
    }

    #[track_caller]
    fn open(mut socket: Box<dyn Datagrams>) -> io::Result<Self> {
        let udp = Rc::new(Udp {
            socket: RefCell::default(),
            listeners: CallbackList::default(),
            queue: RefCell::default(),
            lookups: Cell::new(0),
            closing: RefCell::default(),
        });
        let watcher = Watcher::new(Rc::clone(&udp));
        socket.open(watcher).inspect_err(|_| watcher.close())?;
        udp.socket.replace(Some(socket));
        Ok(Self(watcher))
    }

    /// Calls `listener` with each datagram and its sender. Until there is one, they wait in the
    /// system's buffer. A panic in it loses that datagram alone.
    #[track_caller]
    pub fn on_message(&self, listener: impl FnMut(&[u8], SocketAddr) + 'static) {
        if let Some(udp) = self.0.get::<Udp>() {
            udp.listeners.push(Rc::new(RefCell::new(listener)));
        }
        self.0.run_again();
    }

    /// Sends one datagram, whether or not the promise is kept. It resolves when the system has
    /// taken the datagram. A host name is looked up first, each time.
    pub fn send_to(
        &self,
        message: impl AsRef<[u8]>,
        address: impl ToAddress,
    ) -> Promise<io::Result<()>> {
        let message = message.as_ref();
        let Some(udp) = self.0.get::<Udp>().filter(|udp| udp.closing.borrow().is_empty()) else {
            return Promise::resolved(Err(closed()));
        };
        match address.to_address() {
            Ok(Address::Name(host, port)) => {
                let (watcher, message) = (self.0, message.to_vec());
                let ipv6 = self.local_addr().is_some_and(|local| local.is_ipv6());
                udp.lookups.update(|count| count + 1);
                crate::spawn(async move {
                    let found = lookup(&host).await;
                    udp.lookups.update(|count| count - 1);
                    watcher.run_again();
                    let ips = found?;
                    let ip = ips.iter().find(|ip| ip.is_ipv6() == ipv6).unwrap_or(&ips[0]);
                    udp.send(&message, (*ip, port).into()).await
                })
            }
            address => match address.and_then(|address| address.to_local()) {
                Ok(target) => udp.send(message, target),
                Err(error) => Promise::resolved(Err(error)),
            },
        }
    }

    /// The address that it is bound to.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.0.get::<Udp>()?.with_socket(|socket| socket.local_addr()).ok()
    }

    /// Allows sending to a broadcast address.
    pub fn set_broadcast(&self, allow: bool) -> io::Result<()> {
        self.set(UdpOption::Broadcast(allow))
    }

    /// Receives what is sent to `group` on the interface with this address. With
    /// `Ipv4Addr::UNSPECIFIED` the system chooses the interface.
    pub fn join_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.set(UdpOption::MembershipV4(group, interface, true))
    }

    /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
    pub fn leave_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.set(UdpOption::MembershipV4(group, interface, false))
    }

    /// Receives what is sent to `group` on the interface with this index. With 0 the system chooses.
    pub fn join_multicast_v6(&self, group: Ipv6Addr, interface: u32) -> io::Result<()> {
        self.set(UdpOption::MembershipV6(group, interface, true))
    }

    /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
    pub fn leave_multicast_v6(&self, group: Ipv6Addr, interface: u32) -> io::Result<()> {
        self.set(UdpOption::MembershipV6(group, interface, false))
    }

    /// Sends IPv4 multicast from the interface with this address.
    pub fn set_multicast_interface_v4(&self, interface: Ipv4Addr) -> io::Result<()> {
        self.set(UdpOption::InterfaceV4(interface))
    }

    /// Sends IPv6 multicast from the interface with this index.
    pub fn set_multicast_interface_v6(&self, interface: u32) -> io::Result<()> {
        self.set(UdpOption::InterfaceV6(interface))
    }

    /// How many routers a multicast datagram may cross, plus one. The default, 1, keeps it local.
    pub fn set_multicast_ttl(&self, hops: u32) -> io::Result<()> {
        self.set(UdpOption::Hops(hops))
    }

    /// Whether this machine's own members of a group get what is sent to it. By default they do.
    pub fn set_multicast_loop(&self, on: bool) -> io::Result<()> {
        self.set(UdpOption::MulticastLoop(on))
    }

    /// Stops receiving, sends what is queued, and resolves when the port is free.
    pub fn close(&self) -> Promise<()> {
        let Some(udp) = self.0.get::<Udp>().filter(|udp| udp.socket.borrow().is_some()) else {
            return Promise::resolved(());
        };
        let (promise, resolver) = promise();
        udp.closing.borrow_mut().push(resolver);
        self.0.run_again();
        promise
    }

    /// Lets the loop end while this socket is open.
    pub fn unref(&self) -> Self {
        Self(self.0.unref())
    }

    /// Undoes [`unref`](Self::unref).
    pub fn reref(&self) -> Self {
        Self(self.0.reref())
    }

    fn set(&self, option: UdpOption) -> io::Result<()> {
        self.0.get::<Udp>().ok_or_else(closed)?.with_socket(|socket| socket.set_option(option))
    }
}

impl Udp {
    fn with_socket<R>(
        &self,
        action: impl FnOnce(&dyn Datagrams) -> io::Result<R>,
    ) -> io::Result<R> {
        action(self.socket.borrow().as_deref().ok_or_else(closed)?)
    }

    fn send(&self, message: &[u8], target: SocketAddr) -> Promise<io::Result<()>> {
        let mut queue = self.queue.borrow_mut();
        if queue.len() >= MAX_QUEUED_DATAGRAMS {
            let message =
                format!("{MAX_QUEUED_DATAGRAMS} datagrams are already waiting to be sent");
            return Promise::resolved(Err(io::Error::new(ErrorKind::OutOfMemory, message)));
        }
        if queue.is_empty()
            && let Some(outcome) = self.try_send(message, target)
        {
            return Promise::resolved(outcome);
        }
        let (promise, resolver) = promise();
        queue.push_back((message.to_vec(), target, resolver));
        promise
    }

    /// `None` if the system has no room for it now.
    fn try_send(&self, message: &[u8], target: SocketAddr) -> Option<io::Result<()>> {
        match self.with_socket(|socket| socket.send_to(message, target)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            sent => {
                Some(sent.map_err(|error| explain(format_args!("cannot send to {target}"), error)))
            }
        }
    }

    fn send_queued(&self) {
        let mut queue = self.queue.borrow_mut();
        while let Some(outcome) =
            queue.front().and_then(|(message, target, _)| self.try_send(message, *target))
            && let Some((.., resolver)) = queue.pop_front()
        {
            resolver.resolve(outcome);
        }
    }

    /// Returns whether more may be waiting.
    fn receive(&self, buffer: &mut [u8]) -> bool {
        let mut slice = TimeSlice::new();
        while !self.listeners.is_empty() && self.closing.borrow().is_empty() {
            match self.with_socket(|socket| socket.recv_from(buffer)) {
                Ok((length, sender)) => {
                    _ = self
                        .listeners
                        .call_each("on_message", |listener| listener(&buffer[..length], sender))
                }
                Err(error) => match error.kind() {
                    ErrorKind::WouldBlock => return false,
                    // Some systems report here that an earlier datagram found nobody listening.
                    ErrorKind::ConnectionReset
                    | ErrorKind::ConnectionRefused
                    | ErrorKind::Interrupted => {}
                    _ => {
                        log::warn!("cannot receive a datagram: {error}");
                        return false;
                    }
                },
            }
            if slice.is_spent() {
                return true;
            }
        }
        false
    }
}

impl Watch for Udp {
    fn kind(&self) -> &'static str {
        "UDP socket"
    }

    fn detail(&self) -> String {
        let address = self.socket.borrow().as_ref().and_then(|socket| socket.local_addr().ok());
        address.map(|address| address.to_string()).unwrap_or_default()
    }

    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        self.on_run_again(watcher);
    }

    fn on_run_again(&self, watcher: Watcher) {
        self.send_queued();
        if ReadBuffer::with_shared(|buffer| self.receive(buffer)) {
            watcher.run_again();
        }
        if !self.closing.borrow().is_empty()
            && self.queue.borrow().is_empty()
            && self.lookups.get() == 0
        {
            watcher.close();
        }
    }

    fn on_close(&self, watcher: Watcher) {
        if let Some(mut socket) = self.socket.take() {
            socket.close(watcher);
        }
        self.closing.take().into_iter().for_each(|resolver| resolver.resolve(()));
    }
}

fn bind(address: &Address, shared: bool) -> io::Result<Box<dyn Datagrams>> {
    let bound = address.to_local().and_then(|local| network::current().bind(local, shared));
    bound.map_err(|error| explain(format_args!("cannot bind to {address}"), error))
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::NotConnected, "the UDP socket is closed")
}
