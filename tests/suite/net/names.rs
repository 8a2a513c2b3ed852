use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, RwLock};

use socket2::{Domain, Type};
use tidewheel::{net, spawn_blocking};

use super::{close_error, record_events};
use crate::support::{TestLoop, ms};

fn bound() -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&"127.0.0.1:0".parse::<SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

fn good() -> SocketAddr {
    net::create_server(|_| {}).listen("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// A listener whose backlog is full, so that the next connection gets no answer until it accepts.
fn slow() -> (socket2::Socket, SocketAddr, TcpStream) {
    let (listener, address) = bound();
    listener.listen(0).unwrap();
    (listener, address, TcpStream::connect(address).unwrap())
}

fn connected(event_loop: &TestLoop, socket: net::Socket) -> Option<SocketAddr> {
    let record = record_events(socket);
    event_loop.until(|| record.len() > 0);
    socket.peer_addr()
}

#[test]
fn localhost_is_looked_up_by_the_system() {
    let (event_loop, address) = (TestLoop::new(), good());
    assert!(event_loop.wait(net::lookup("localhost")).unwrap().iter().all(|ip| ip.is_loopback()));
    assert_eq!(
        connected(&event_loop, net::connect(format!("localhost:{}", address.port()))),
        Some(address)
    );
}

#[test]
fn a_refused_address_is_followed_at_once_by_the_next() {
    let (event_loop, address) = (TestLoop::new(), good());
    net::set_resolver(|_| Ok(vec!["::1".parse().unwrap(), "127.0.0.1".parse().unwrap()]));
    assert_eq!(
        connected(&event_loop, net::connect(("service.test", address.port()))),
        Some(address)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_silent_address_has_a_quarter_second_head_start() {
    let (event_loop, (_listener, silent, _filler), address) = (TestLoop::new(), slow(), good());
    let socket = net::connect_any([silent, address]);
    event_loop.pass(ms(249));
    assert_eq!(socket.peer_addr(), None);
    event_loop.pass(ms(1));
    assert_eq!(socket.peer_addr(), Some(address));
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_address_still_wins_after_a_later_one_has_failed() {
    let (event_loop, (listener, address, _filler), (_reserved, refusing)) =
        (TestLoop::new(), slow(), bound());
    let socket = net::connect_any([address, refusing]);
    event_loop.pass(ms(250));
    listener.accept().unwrap();
    assert_eq!(connected(&event_loop, socket), Some(address));
}

#[test]
fn an_error_names_the_host_and_every_address() {
    let (event_loop, (_reserved, refusing)) = (TestLoop::new(), bound());
    net::set_resolver(|host| match host {
        "down.test" => Ok(vec!["127.0.0.1".parse().unwrap(), "::1".parse().unwrap()]),
        _ => Err(std::io::Error::other("no such name")),
    });
    let port = refusing.port();
    let (down, unknown) = (
        close_error(net::connect(("down.test", port))),
        close_error(net::connect("unknown.test:1")),
    );
    event_loop.finish();
    let message = down.take();
    assert!(
        ["down.test".into(), format!("127.0.0.1:{port}"), format!("[::1]:{port}")]
            .iter()
            .all(|part| message.contains(part)),
        "{message}"
    );
    assert_eq!(unknown.take(), "cannot look up unknown.test: no such name");
}

#[test]
fn stuck_look_ups_hold_up_neither_a_job_nor_the_exit() {
    let (event_loop, gate) = (TestLoop::new(), Arc::new(RwLock::new(())));
    let (shut, waiting) = (gate.write().unwrap(), Arc::clone(&gate));
    net::set_resolver(move |_| Ok((drop(waiting.read()), Vec::new()).1));
    let sockets: Vec<_> = (0..8).map(|_| net::connect("stuck.test:1")).collect();
    drop(net::lookup("stuck.test"));
    assert_eq!(event_loop.wait(spawn_blocking(|| "quick")).unwrap(), "quick");
    sockets.iter().for_each(net::Socket::destroy);
    event_loop.finish();
    drop(shut);
}

#[test]
fn a_server_listens_at_a_name() {
    let event_loop = TestLoop::new();
    net::set_resolver(|host| match host {
        "here.test" => Ok(vec!["127.0.0.1".parse().unwrap()]),
        _ => Ok(Vec::new()),
    });
    let address = net::create_server(|_| {}).listen("here.test:0").unwrap().local_addr().unwrap();
    assert_eq!(connected(&event_loop, net::connect(("here.test", address.port()))), Some(address));
    let error = net::create_server(|_| {}).listen("nowhere.test:0").unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("nowhere.test"));
}

#[test]
fn a_failure_that_may_pass_keeps_its_kind_for_every_caller() {
    let event_loop = TestLoop::new();
    net::set_resolver(|_| Err(ErrorKind::ResourceBusy.into()));
    let errors = [
        event_loop.wait(net::lookup("busy.test")).unwrap_err(),
        event_loop.wait(net::connect("busy.test:1").bytes()).unwrap_err(),
        net::create_server(|_| {}).listen("busy.test:0").unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::ResourceBusy; 3]);
}
