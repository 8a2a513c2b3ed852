//! Proxies and address rules. Every name here stands for loopback, and every port is the test's own.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use tidewheel::http::{self, AddressRule, Client, ClientOptions, Proxy};
use tidewheel::net;

use super::odd_requests::redirect_to;
use super::{OK, Scripted, direct, text_of, url_of};
use crate::http::{hello, serve};
use crate::support::{Slot, TestLoop, secs};

/// `me:secret`
const CREDENTIALS: &str = "Proxy-Authorization: Basic bWU6c2VjcmV0\r\n";

fn test_loop() -> TestLoop {
    let event_loop = TestLoop::new();
    net::set_resolver(|_| Ok(vec![Ipv4Addr::LOCALHOST.into()]));
    event_loop
}

fn through(proxy: &Scripted) -> ClientOptions {
    let proxy = Proxy::new(&proxy.url.replace("http://", "me:secret@")).unwrap();
    ClientOptions { proxy, ..Default::default() }
}

fn named(url: &str, name: &str) -> String {
    url.replace("127.0.0.1", name)
}

#[test]
fn a_proxy_gets_the_whole_url_and_its_credentials_and_an_exception_gets_neither() {
    let event_loop = test_loop();
    let (proxy, server) = (Scripted::new(&event_loop), Scripted::new(&event_loop));
    let mut options = through(&proxy);
    options.proxy = options.proxy.except("near.test");
    let (client, far) = (Client::new(options), named(&server.url, "far.test"));
    assert!(!format!("{client:?}").contains("secret") && !format!("{client:?}").contains("bWU6"));

    let text = text_of(client.fetch(format!("{}/a?b#c", far.replace("//", "//you:x@"))));
    let (mut peer, head) = proxy.accept();
    assert!(head.starts_with(&format!("GET {far}/a?b HTTP/1.1\r\nHost: far.test:")), "{head}");
    assert!(head.contains(CREDENTIALS), "{head}");
    peer.send(redirect_to(named(&server.url, "near.test")));
    let (mut peer, head) = server.accept();
    assert!(head.starts_with("GET / ") && !head.contains("Authorization"), "{head}");
    peer.send(OK);
    assert_eq!(event_loop.wait(text).unwrap(), "ok");
}

#[test]
fn a_tunnel_that_fails_is_an_error_that_names_the_proxy_and_never_a_response() {
    let event_loop = test_loop();
    let (proxy, server) = (Scripted::new(&event_loop), Scripted::new(&event_loop));
    let (client, target) = (Client::new(through(&proxy)), named(&server.url[7..], "far.test"));
    for (reply, kind, cause) in [
        (Some("HTTP/1.1 407 No\r\n\r\n"), ErrorKind::PermissionDenied, "name and password"),
        (Some("HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n"), ErrorKind::ConnectionRefused, "302"),
        (Some(OK), ErrorKind::InvalidData, "data after"),
        (Some("HTTP/1.1 20"), ErrorKind::UnexpectedEof, "ended"),
        (None, ErrorKind::TimedOut, "10s"),
    ] {
        let response = Slot::of(client.fetch(format!("https://{target}/private")));
        let (mut peer, head) = proxy.accept();
        assert!(
            head.starts_with(&format!("CONNECT {target} HTTP/1.1\r\n"))
                && head.contains(CREDENTIALS)
        );
        match reply {
            Some(reply) => _ = peer.send(reply).half_close(),
            None => event_loop.pass(secs(10)),
        }
        event_loop.until(|| response.is_filled());
        let error = response.take().unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), kind, "{message}");
        assert!([&*target, &proxy.url, cause].iter().all(|it| message.contains(it)), "{message}");
        assert!(!message.contains("secret"));
        peer.expect_close();
    }

    let (cancelled, (mut peer, _)) = (client.fetch(format!("https://{target}")), proxy.accept());
    drop(cancelled);
    peer.expect_close();
    event_loop.finish();
}

#[test]
fn an_upgrade_takes_a_tunnel_that_never_carries_the_proxys_credentials() {
    let event_loop = test_loop();
    let (proxy, server) = (Scripted::new(&event_loop), Scripted::new(&event_loop));
    let request = Client::new(through(&proxy)).request("GET", &server.url);
    request.header("Upgrade", "other").header("Proxy-Authorization", "mine");
    let (text, (mut peer, head)) = (text_of(request.send("")), proxy.accept());
    assert!(head.starts_with("CONNECT 127.0.0.1:"));
    let head = peer
        .send("HTTP/1.0 200 Connection established\r\nContent-Length: 9\r\n\r\n")
        .take_through("\r\n\r\n");
    assert!(head.starts_with("GET / ") && !head.contains("Proxy-"), "{head}");
    peer.send(OK).expect_close();
    assert_eq!(event_loop.wait(text).unwrap(), "ok");
}

#[cfg(all(feature = "self-signed", feature = "websocket"))]
#[test]
fn tls_and_websocket_pass_through_a_tunnel_even_to_a_tls_proxy() {
    use tidewheel::{tls, websocket};
    for scheme in ["http", "https"] {
        let (event_loop, tunnels) = (test_loop(), crate::support::Record::default());
        let (identity, certificate) =
            tls::Identity::self_signed(&["far.test", "127.0.0.1"]).unwrap();
        let config = tls::ServerConfig::new(identity);
        let server = http::create_server(|req, res| match req.upgrade() {
            Some(_) => _ = websocket::accept(&req, &res).unwrap().send("first"),
            None => crate::http::echo(req, res),
        });
        let address = server.listen_tls("127.0.0.1:0", &config).unwrap().local_addr().unwrap();
        let note = tunnels.note("tunnel");
        let proxy = net::create_server(move |socket| {
            note();
            socket.next_chunk().then(move |_connect| {
                socket.write("HTTP/1.1 200 OK\r\n\r\n");
                let onward = net::connect(address);
                drop((socket.pipe(onward), onward.pipe(socket)));
            });
        });
        let proxy = if scheme == "https" { proxy.set_tls(&config).unwrap() } else { proxy };
        let proxy = proxy.listen("127.0.0.1:0").unwrap().local_addr().unwrap();
        let client = Client::new(ClientOptions {
            proxy: Proxy::new(&format!("{scheme}://{proxy}")).unwrap(),
            tls: tls::ClientConfig::trusting(certificate).unwrap(),
            ..Default::default()
        });
        let host = format!("far.test:{}", address.port());
        for body in ["a".to_owned(), "b".repeat(3_000_000)] {
            let text = text_of(client.request("POST", format!("https://{host}")).send(&body));
            assert!(event_loop.wait(text).unwrap() == body);
        }
        assert_eq!(tunnels.len(), 1);
        let peer = event_loop
            .wait(websocket::connect_with(&client, format!("wss://{host}"), &[]))
            .unwrap();
        assert!(format!("{:?}", event_loop.wait(peer.next_message())).contains("first"));
        let misnamed =
            event_loop.wait(client.fetch(format!("https://other.test:{}", address.port())));
        assert!(misnamed.unwrap_err().to_string().contains("not valid for name"));
    }
}

#[test]
fn fetch_goes_by_the_environment_except_to_loopback() {
    let event_loop = test_loop();
    if std::env::var_os("TIDEWHEEL_TEST_ALONE").is_some() {
        let url = url_of(serve(hello));
        for (name, expected) in [("far.test", "ok"), ("near.test", "hello"), ("127.0.0.1", "hello")]
        {
            assert_eq!(event_loop.wait(text_of(http::fetch(named(&url, name)))).unwrap(), expected);
        }
        return;
    }
    let proxy = Scripted::new(&event_loop);
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again
        .args(["--exact", std::thread::current().name().unwrap()])
        .stdout(std::process::Stdio::piped());
    again.envs([
        ("TIDEWHEEL_TEST_ALONE", "1"),
        ("http_proxy", &proxy.url),
        ("no_proxy", "near.test"),
    ]);
    let child = again.spawn().unwrap();
    proxy.accept().0.send(OK);
    let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(printed.contains("1 passed"), "{printed}");
}

#[test]
fn public_only_refuses_loopback_however_it_is_spelled() {
    let event_loop = test_loop();
    let server = Scripted::new(&event_loop);
    let addresses = AddressRule::public_only();
    for options in [direct(), through(&server)] {
        let client = Client::new(ClientOptions { addresses: addresses.clone(), ..options });
        for host in ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "inside.test"] {
            let error = event_loop.wait(client.fetch(named(&server.url, host))).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{host}: {error}");
        }
    }
    server.expect_no_connection();
}

#[test]
fn a_rule_holds_for_redirects_and_a_proxy_is_given_the_address_that_passed() {
    let event_loop = test_loop();
    let [allowed, forbidden, proxy] = [(); 3].map(|()| Scripted::new(&event_loop));
    let address = allowed.listener.local_addr().unwrap();
    let addresses = AddressRule::allow_if(move |candidate| candidate == address);
    let client = Client::new(ClientOptions { addresses: addresses.clone(), ..direct() });
    let response = client.fetch(named(&allowed.url, "far.test"));
    allowed.accept().0.send(redirect_to(&forbidden.url));
    assert_eq!(event_loop.wait(response).unwrap_err().kind(), ErrorKind::PermissionDenied);
    forbidden.expect_no_connection();

    let client = Client::new(ClientOptions { addresses, ..through(&proxy) });
    let _response = client.fetch(named(&allowed.url, "far.test"));
    assert!(proxy.accept().1.starts_with(&format!("CONNECT {address} ")));
}

#[test]
fn a_rule_can_choose_other_addresses_or_fail() {
    let event_loop = TestLoop::with(tidewheel::OnPanic::default());
    net::set_resolver(|_| Ok(vec![Ipv4Addr::LOCALHOST.into()]));
    let deaf = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    deaf.bind(&std::net::SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    let refusing = deaf.local_addr().unwrap().as_socket().unwrap();
    let live = serve(hello).local_addr().unwrap();
    let addresses = AddressRule::choose(move |host, found| match host {
        "moved.test" => Ok([found, vec![live]].concat()),
        "banned.test" => Err(std::io::Error::other("it is banned")),
        _ => panic!("a faulty rule"),
    });
    let client = Client::new(ClientOptions { addresses, ..direct() });
    let get =
        |host| event_loop.wait(text_of(client.fetch(format!("http://{host}:{}", refusing.port()))));
    assert_eq!(get("moved.test").unwrap(), "hello");
    assert_eq!(
        get("banned.test").unwrap_err().to_string(),
        "cannot connect to banned.test: it is banned"
    );
    assert!(get("other.test").unwrap_err().to_string().contains("panic"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_silent_address_among_the_allowed_costs_a_quarter_of_a_second() {
    let event_loop = test_loop();
    // Its backlog is full, so that the next connection gets no answer.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    socket2::SockRef::from(&listener).listen(0).unwrap();
    let (silent, live) = (listener.local_addr().unwrap(), serve(hello).local_addr().unwrap());
    let _fills_it = std::net::TcpStream::connect(silent).unwrap();
    let addresses = AddressRule::choose(move |_, _| Ok(vec![silent, live]));
    let client = Client::new(ClientOptions { addresses, ..direct() });
    let text = text_of(client.fetch(format!("http://{silent}")));
    event_loop.pass(crate::support::ms(250));
    assert_eq!(event_loop.wait(text).unwrap(), "hello");
}

#[cfg(unix)]
#[test]
fn a_fixed_address_may_be_a_unix_socket_and_needs_no_proxy() {
    let (event_loop, folder) = (test_loop(), tempfile::tempdir().unwrap());
    let (path, proxy) = (folder.path().join("app.sock"), Scripted::new(&event_loop));
    http::create_server(|req, res| res.end(req.header("host").unwrap())).listen(&path).unwrap();
    let client = Client::new(ClientOptions {
        addresses: AddressRule::fixed(&path).unwrap(),
        ..through(&proxy)
    });
    assert_eq!(event_loop.wait(text_of(client.fetch("http://app.test/"))).unwrap(), "app.test");
}
