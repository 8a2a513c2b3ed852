use tidewheel::net::{self, ToAddress};

use super::{close_error, collect_data, record_events};
use crate::support::{Peer, Slot, TestLoop, secs};

fn echo_server(address: &str) -> std::io::Result<net::Server> {
    net::create_server(|socket| drop(socket.pipe(socket))).listen(address)
}

#[test]
fn a_client_talks_to_a_server_over_ipv4_and_ipv6() {
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    for address in
        ["127.0.0.1:0", " localhost:0 ", "[::1]:0"].into_iter().take(if has_ipv6 { 3 } else { 2 })
    {
        let event_loop = TestLoop::new();
        let server = echo_server(address).unwrap().unref();
        let client = net::connect(server.local_addr().unwrap().to_string());
        let (record, data) = (record_events(client), collect_data(client));
        client.write("written before the connection is made");
        client.end();
        event_loop.until(|| record.has("connect"));
        assert_eq!(client.peer_addr(), server.local_addr());
        event_loop.finish();
        assert_eq!(record.all(), ["connect", "close"]);
        assert_eq!(*data.borrow(), b"written before the connection is made");
    }
}

#[test]
fn a_failed_connection_is_a_close_that_names_the_address() {
    let event_loop = TestLoop::new();
    // Bound, so that no other test gets the port, but not listening.
    let reserved =
        socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    reserved.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let address = reserved.local_addr().unwrap().as_socket().unwrap();
    let (refused, malformed) = (net::connect(address), net::connect("nowhere"));
    let (record, refused, malformed) =
        (record_events(refused), close_error(refused), close_error(malformed));
    event_loop.finish();
    assert_eq!(record.all(), ["ConnectionRefused"]);
    assert!(refused.take().contains(&address.to_string()));
    assert!(malformed.take().contains("\"nowhere\" is not an address"));
}

#[test]
fn a_socket_can_be_destroyed_while_it_connects() {
    let event_loop = TestLoop::new();
    let client = net::connect(echo_server("127.0.0.1:0").unwrap().unref().local_addr().unwrap());
    let record = record_events(client);
    client.destroy();
    event_loop.finish();
    assert_eq!(record.all(), ["close"]);
}

#[test]
fn a_bad_address_says_what_is_wrong() {
    for (text, cause) in [
        ("8000", "needs a host and a port"),
        (":8000", "needs a host"),
        ("127.0.0.1:99999", "0 to 65535"),
        ("::1:8000", "in brackets"),
        ("http://localhost:8000", "not a URL"),
    ] {
        assert!(text.to_address().unwrap_err().to_string().contains(cause), "{text}");
    }
    let _event_loop = TestLoop::new();
    let taken = echo_server("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let error = echo_server(&taken).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string().contains(&taken)),
        (std::io::ErrorKind::AddrInUse, true)
    );
}

#[test]
fn close_waits_for_connections_and_cuts_the_rest_at_the_deadline() {
    let event_loop = TestLoop::new();
    let server = echo_server("127.0.0.1:0").unwrap();
    let (mut polite, mut stubborn) = (
        Peer::connect(&event_loop, server.local_addr()),
        Peer::connect(&event_loop, server.local_addr()),
    );
    event_loop.until(|| server.connections() == 2);
    let (report, same_report) = (Slot::of(server.close()), Slot::of(server.close()));
    assert!(server.local_addr().is_none() && server.listen("127.0.0.1:0").is_err());
    assert_eq!(polite.send("still served").half_close().rest(), b"still served");
    event_loop.pass(secs(29));
    assert!(!report.is_filled());
    event_loop.pass(secs(1));
    assert_eq!((report.take().cut, same_report.take().cut), (1, 1));
    stubborn.expect_close();
    assert_eq!(event_loop.wait(server.close()).cut, 1);
    event_loop.finish();
}

#[test]
fn a_close_with_no_deadline_does_not_itself_keep_the_loop_alive() {
    let event_loop = TestLoop::new();
    let server = echo_server("127.0.0.1:0").unwrap();
    let _peer = Peer::connect(&event_loop, server.local_addr());
    event_loop.until(|| server.connections() == 1);
    let report = Slot::of(server.close_within(std::time::Duration::MAX));
    let is_alive = || (0..3).all(|_| event_loop.turn(Some(secs(0))).unwrap());
    assert!(is_alive());
    server.sockets()[0].unref();
    assert!(!is_alive() && !report.is_filled());
}

#[test]
fn a_cap_on_connections_pauses_accepting() {
    let event_loop = TestLoop::new();
    let server = echo_server("127.0.0.1:0").unwrap().set_max_connections(1);
    let (mut first, mut second) = (
        Peer::connect(&event_loop, server.local_addr()),
        Peer::connect(&event_loop, server.local_addr()),
    );
    assert_eq!(first.send("1").take(1), b"1");
    second.send("2").expect_silence();
    drop(first);
    assert_eq!(second.take(1), b"2");
}

#[test]
fn a_server_takes_a_listener_or_a_connection_from_elsewhere() {
    let event_loop = TestLoop::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut handed_over = Peer::connect(&event_loop, listener.local_addr().ok());
    let server = net::create_server(|socket| _ = socket.write("hi"));
    server.accept(net::Socket::from_std(listener.accept().unwrap().0).unwrap());
    let mut accepted =
        Peer::connect(&event_loop, server.listen_std(listener).unwrap().local_addr());
    assert_eq!(
        (handed_over.take(2), accepted.take(2), server.connections()),
        (b"hi".to_vec(), b"hi".to_vec(), 2)
    );
    let socket = server.sockets()[0];
    socket.set_no_delay(false).and(socket.set_keep_alive(Some(secs(60)))).unwrap();
    assert_eq!(socket.local_addr(), server.local_addr());
}

#[test]
fn closing_again_as_soon_as_it_has_closed_resolves() {
    let event_loop = TestLoop::new();
    let server = echo_server("127.0.0.1:0").unwrap();
    assert_eq!(event_loop.wait(server.close().and_then(move |_| server.close())).cut, 0);
    event_loop.finish();
}
