//! Which version a connection speaks (RFC 9113, 3).

use super::frames::*;
use super::{Client, site};
use crate::support::{Peer, TestLoop};

#[test]
fn one_port_speaks_both_versions_in_turn() {
    let (event_loop, server) = (TestLoop::new(), site());
    let mut new = Client::connect(&event_loop, server);
    let mut old = Peer::connect(&event_loop, server.local_addr());
    for id in streams(3) {
        assert_eq!((new.get(id, "/").text(), old.get("/").text()), ("hello", "hello"));
    }
}

#[test]
fn an_upgrade_to_h2c_is_ignored() {
    let event_loop = TestLoop::new();
    let mut client = Peer::connect(&event_loop, site().local_addr());
    client.send("GET / HTTP/1.1\r\nHost: test\r\nConnection: Upgrade, HTTP2-Settings\r\n");
    assert_eq!(client.send("Upgrade: h2c\r\nHTTP2-Settings: \r\n\r\n").reply().status, 200);
    assert_eq!(client.get("/").text(), "hello");
}

#[test]
fn the_preface_counts_only_at_the_start_and_only_if_http2_is_on() {
    let event_loop = TestLoop::new();
    let connect = |server: tidewheel::http::Server| Peer::connect(&event_loop, server.local_addr());
    let (mut used, mut after_a_blank_line) = (connect(site()), connect(site()));
    used.get("/");
    after_a_blank_line.send("\r\n");
    event_loop.settle();
    for mut client in [used, after_a_blank_line, connect(site().set_http2(None))] {
        assert!(matches!(client.send(PREFACE).reply().status, 400 | 505));
        client.expect_close();
    }
}

#[test]
#[cfg(feature = "self-signed")]
fn under_tls_only_alpn_decides() {
    use tidewheel::{http, tls};

    let event_loop = TestLoop::new();
    let (identity, certificate) = tls::Identity::self_signed(&["127.0.0.1"]).unwrap();
    let config = tls::ServerConfig::new(identity);
    for (is_on, offered, agreed) in [
        (true, &["http/1.1", "h2"][..], Some("h2")),
        (true, &["http/1.1"], Some("http/1.1")),
        (true, &["h2c", "http/1.1"], Some("http/1.1")),
        (true, &[], None),
        (false, &["h2", "http/1.1"], Some("http/1.1")),
    ] {
        let server =
            http::create_server(crate::http::hello).set_http2(is_on.then(Default::default));
        let address = server.listen_tls("127.0.0.1:0", &config).unwrap().local_addr().unwrap();
        let trust = tls::ClientConfig::trusting(&certificate).unwrap().protocols(offered);
        let socket = tls::connect(address, &trust);
        let received = crate::net::collect_data(socket);
        socket.write([PREFACE, &settings(&[]), &get(1, "/")].concat());
        let expected: &[u8] = if agreed == Some("h2") { b"hello" } else { b"HTTP/1.1 " };
        event_loop.until(|| received.borrow().windows(expected.len()).any(|it| it == expected));
        assert_eq!(socket.tls_session().unwrap().protocol.as_deref(), agreed);
    }
}
