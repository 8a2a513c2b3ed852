//! Asking Linux how much of what a TCP socket has sent its peer has yet to acknowledge.
//!
//! The usual way is an `ioctl`, which takes `unsafe`. The socket-diagnostics interface, which `ss`
//! uses, gives the same number through ordinary messages: see sock_diag(7).

use std::io::Read;
use std::net::{IpAddr, SocketAddr};

use socket2::{Socket, Type};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;
/// Where `idiag_wqueue` lies in a reply.
const QUEUE_OFFSET: usize = HEADER_BYTES + 60;
/// Where `idiag_timer` lies, and its value while the peer's window is closed.
const TIMER_OFFSET: usize = HEADER_BYTES + 2;
const WAITING_FOR_THE_WINDOW: u8 = 4;
const LARGEST_SEGMENT: usize = 64 * 1024;

/// `None` if the connection has gone, or the system will not say.
pub(super) fn unacknowledged(local: SocketAddr, peer: SocketAddr) -> Option<usize> {
    let (local_ip, peer_ip) = (local.ip().to_canonical(), peer.ip().to_canonical());
    let family = if local_ip.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let interface = if let SocketAddr::V6(local) = local { local.scope_id() } else { 0 };
    let body = [
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0][..],
        &[0xff; 4], // In any state.
        &local.port().to_be_bytes(),
        &peer.port().to_be_bytes(),
        &padded(local_ip),
        &padded(peer_ip),
        &interface.to_ne_bytes(),
        &[0xff; 8], // With any cookie.
    ]
    .concat();
    let request = [
        &((HEADER_BYTES + body.len()) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        &body,
    ]
    .concat();

    // The kernel answers inside the send, so the read never has to wait.
    let protocol = Some(libc::NETLINK_SOCK_DIAG.into());
    let mut kernel =
        Socket::new(libc::AF_NETLINK.into(), Type::DGRAM.nonblocking(), protocol).ok()?;
    let mut reply = [0; QUEUE_OFFSET + 4];
    kernel.send(&request).and_then(|_| kernel.read_exact(&mut reply)).ok()?;
    // If the connection has gone, the kernel answers with its listener, whose peer has no port.
    let is_ours = reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()
        && reply[HEADER_BYTES + 6..][..2] == peer.port().to_be_bytes();
    let bytes = u32::from_ne_bytes(*reply.last_chunk()?) as usize;
    // On loopback, what has been sent has arrived, though its acknowledgement may be put off for some
    // milliseconds. Counting it would make time limits on a virtual clock depend on real time.
    let has_arrived = peer_ip.is_loopback()
        && bytes <= LARGEST_SEGMENT
        && reply[TIMER_OFFSET] != WAITING_FOR_THE_WINDOW;
    is_ours.then_some(if has_arrived { 0 } else { bytes })
}

fn padded(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    }
}
