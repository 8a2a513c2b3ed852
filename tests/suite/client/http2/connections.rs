//! Choosing the version, sharing a connection, waiting for a stream, and closing.

use tidewheel::Promise;
use tidewheel::http::{Client, ClientOptions, Proxy};

use super::frames::*;
use super::{Bed, prior_knowledge};
use crate::client::{OK, text_of, url_of};
use crate::http::serve;
use crate::support::{KIB, Slot, TestLoop, pattern, secs};

#[cfg(feature = "self-signed")]
mod over_tls {
    use tidewheel::http::{self, Client, ClientOptions, Http2, Proxy};
    use tidewheel::{Promise, net, tls};

    use crate::client::{direct, text_of};
    use crate::support::{KIB, Record, TestLoop, pattern};

    /// The options trust it, and the record has a line for each connection.
    fn secure(server: http::Server) -> (String, ClientOptions, Record) {
        let (identity, certificate) = tls::Identity::self_signed(&["127.0.0.1"]).unwrap();
        let (record, tls) = (Record::default(), tls::ClientConfig::trusting(certificate).unwrap());
        let note = record.note("connection");
        server.on_connection(move |_| note());
        let server = server.listen_tls("127.0.0.1:0", &tls::ServerConfig::new(identity)).unwrap();
        (
            format!("https://{}", server.local_addr().unwrap()),
            ClientOptions { tls, ..direct() },
            record,
        )
    }

    /// It answers nobody before `count` requests have come.
    fn gathering(count: usize) -> http::Server {
        let mut held = Vec::new();
        http::create_server(move |req, res| {
            held.push((req, res));
            if held.len() == count {
                held.drain(..).for_each(|(req, res)| res.end(req.version()));
            }
        })
    }

    #[test]
    fn requests_that_start_at_once_share_http2_and_spread_over_http1() {
        for (server_offers, http2, version, connections) in [
            (true, Http2::Negotiate, "HTTP/2.0", 1),
            (false, Http2::Negotiate, "HTTP/1.1", 100),
            (false, Http2::PriorKnowledge, "HTTP/1.1", 100),
            (true, Http2::Never, "HTTP/1.1", 100),
        ] {
            let event_loop = TestLoop::new();
            let server = gathering(100).set_http2(server_offers.then(Default::default));
            let (url, options, record) = secure(server);
            let client = Client::new(ClientOptions { http2, ..options });
            for _round in 0..2 {
                for response in event_loop.wait(Promise::all((0..100).map(|_| client.fetch(&url))))
                {
                    let response = response.unwrap();
                    assert_eq!(response.version(), version);
                    assert_eq!(event_loop.wait(response.text()).unwrap(), version);
                }
                assert_eq!(record.len(), connections);
            }
        }
    }

    #[test]
    fn what_is_written_during_the_handshake_arrives_in_either_version() {
        for server_offers in [true, false] {
            let event_loop = TestLoop::new();
            let server = http::create_server(crate::http::echo);
            let (url, options, _) = secure(server.set_http2(server_offers.then(Default::default)));
            let client = Client::new(options);
            let cancelled = client.fetch(&url);
            let echoes = [10, 64, 500].map(|size| {
                let request = client.request("POST", &url);
                assert_eq!(request.write(pattern(size * KIB)), size < 64);
                let response = request.response();
                tidewheel::spawn(async move {
                    request.drained().await.unwrap();
                    request.end("");
                });
                (size, response.and_then(|response| response.unwrap().bytes()))
            });
            drop(cancelled);
            for (size, echo) in echoes {
                assert!(event_loop.wait(echo).unwrap() == pattern(size * KIB));
            }
        }
    }

    #[test]
    fn a_failed_handshake_fails_all_who_wait_for_it() {
        let event_loop = TestLoop::new();
        let ((url, ..), (_, stranger, _)) = (secure(gathering(1)), secure(gathering(1)));
        let client = Client::new(stranger);
        for outcome in event_loop.wait(Promise::all((0..3).map(|_| client.fetch(&url)))) {
            assert!(outcome.unwrap_err().to_string().contains("TLS handshake"));
        }
    }

    #[cfg(feature = "websocket")]
    #[test]
    fn a_websocket_takes_http1_beside_a_shared_connection() {
        use tidewheel::websocket;
        let event_loop = TestLoop::new();
        let (url, options, record) = secure(http::create_server(|req, res| match req.upgrade() {
            Some(_) => _ = websocket::accept(&req, &res).unwrap().send(req.version()),
            None => res.end(req.version()),
        }));
        let client = Client::new(options);
        for _ in 0..2 {
            let peer = event_loop.wait(websocket::connect_with(&client, &url, &[])).unwrap();
            assert!(format!("{:?}", event_loop.wait(peer.next_message())).contains("HTTP/1.1"));
            assert_eq!(event_loop.wait(text_of(client.fetch(&url))).unwrap(), "HTTP/2.0");
        }
        assert_eq!(record.len(), 3);
    }

    #[test]
    fn one_tunnel_carries_all_the_streams() {
        let (event_loop, tunnels) = (TestLoop::new(), Record::default());
        let (url, options, _) = secure(gathering(5));
        let (address, note) = (url["https://".len()..].to_owned(), tunnels.note("tunnel"));
        let proxy = net::create_server(move |socket| {
            note();
            let onward = net::connect(&*address);
            socket.next_chunk().then(move |_connect| {
                socket.write("HTTP/1.1 200 OK\r\n\r\n");
                drop((socket.pipe(onward), onward.pipe(socket)));
            });
        });
        let proxy = proxy.listen("127.0.0.1:0").unwrap().local_addr().unwrap();
        let proxy = Proxy::new(&format!("http://{proxy}")).unwrap();
        let client = Client::new(ClientOptions { proxy, ..options });
        for text in event_loop.wait(Promise::all((0..5).map(|_| text_of(client.fetch(&url))))) {
            assert_eq!(text.unwrap(), "HTTP/2.0");
        }
        assert_eq!(tunnels.len(), 1);
    }
}

#[test]
fn prior_knowledge_asks_a_proxy_for_a_tunnel_and_keeps_its_credentials_out_of_that() {
    let event_loop = TestLoop::new();
    let (bed, target) = (Bed::new(&event_loop), url_of(serve(crate::http::hello)));
    let proxy = Proxy::new(&bed.server.url).unwrap();
    let client = Client::new(ClientOptions { proxy, ..prior_knowledge() });
    let _response = client.request("GET", target).header("Proxy-Authorization", "mine").send("");
    let (mut peer, head) = bed.server.accept();
    assert!(head.starts_with("CONNECT "), "{head}");
    peer.send("HTTP/1.1 200 OK\r\n\r\n").take_through("SM\r\n\r\n");
    let head = Frames::over(&event_loop, peer).expect(HEADERS, 1);
    assert!(!head.fields.concat().contains("mine"), "{head:?}");
}

#[test]
fn prior_knowledge_that_is_wrong_says_so_to_every_request() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let texts = [bed.get("/"), bed.get("/")];
    let (mut peer, _) = bed.server.accept();
    peer.send(OK);
    texts.into_iter().for_each(|text| bed.expect_error(text, "did not answer in HTTP/2"));
    bed.server.expect_no_connection();
}

#[test]
fn requests_wait_their_turn_under_a_limit_that_shrinks_to_zero_and_grows() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let [a, b, c, d, e] = ["/a", "/b", "/c", "/d", "/e"].map(|path| bed.get(path));
    let cancelled = bed.request("GET", "/never").send("");
    let mut peer = bed.accept(2);
    drop(cancelled);
    peer.expect_request(1, "/a").expect_request(3, "/b").expect_silence();
    peer.allow(1).answer(1, "a").expect_silence();
    peer.answer(3, "b").expect_request(5, "/c");
    peer.allow(0).answer(5, "c").expect_silence();
    assert!(event_loop.step(), "those that wait keep the loop alive");
    peer.allow(9).expect_request(7, "/d").expect_request(9, "/e").expect_silence();
    peer.answer(9, "e").answer(7, "d");
    [a, b, c, d, e]
        .into_iter()
        .zip(["a", "b", "c", "d", "e"])
        .for_each(|it| bed.expect_text(it.0, it.1));
    bed.server.expect_no_connection();
    event_loop.finish();
}

#[test]
fn waiting_times_out_only_when_the_queue_stands_still() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let mut peer = bed.used_connection(1);
    let [_a, _b, c] = ["/a", "/b", "/c"].map(|path| bed.get(path));
    event_loop.pass(secs(40));
    peer.expect_request(3, "/a").answer(3, "a").expect_request(5, "/b").allow(0);
    let c = Slot::of(c);
    event_loop.pass(secs(40));
    peer.answer(5, "b");
    assert!(!c.is_filled());
    event_loop.pass(secs(21));
    assert!(c.take().unwrap_err().to_string().contains("allows no further stream"));
    event_loop.finish();
}

#[test]
fn unread_bodies_that_hold_every_stream_do_not_hold_up_other_requests() {
    let event_loop = TestLoop::new();
    let limits = tidewheel::http::h2::Limits { max_streams: 2, ..Default::default() };
    let url = url_of(serve(|_, res| res.end(pattern(200 * KIB))).set_http2(Some(limits)));
    let client = Client::new(prior_knowledge());
    let responses = Slot::of(Promise::all((0..5).map(|_| client.fetch(&url))));
    (0..6).for_each(|_| event_loop.pass(secs(1)));
    for response in responses.take() {
        assert!(event_loop.wait(response.unwrap().bytes()).unwrap() == pattern(200 * KIB));
    }
}

#[test]
fn thousands_of_requests_to_a_server_with_no_limit_all_succeed() {
    let event_loop = TestLoop::new();
    let limits = tidewheel::http::h2::Limits { max_streams: u32::MAX, ..Default::default() };
    let url = url_of(serve(crate::http::hello).set_http2(Some(limits)));
    let client = Client::new(prior_knowledge());
    let ask = |n| text_of(client.fetch(format!("{url}/{n:0100}")));
    let texts = event_loop.wait(Promise::all((0..5000).map(ask)));
    assert!(texts.into_iter().all(|text| text.unwrap() == "hello"));
}

#[test]
fn an_idle_connection_lets_the_loop_end_and_closes_in_time_or_with_its_client() {
    let event_loop = TestLoop::new();
    let _keeps_it_turning = {
        let bed = Bed::new(&event_loop);
        let mut peer = bed.used_connection(9);
        event_loop.finish();
        let remote = tidewheel::remote();
        event_loop.pass(secs(29));
        assert!(peer.send(PING, 0, 0, &[7; 8]).expect(PING, 0).ends);
        event_loop.pass(secs(1));
        peer.expect_goodbye();
        remote
    };
    let bed = Bed::new(&event_loop);
    let mut peer = bed.used_connection(9);
    drop(bed);
    peer.expect_goodbye();
}

#[test]
fn a_connection_that_nobody_waits_for_any_more_is_called_off() {
    let event_loop = TestLoop::new();
    let bed = Bed::new(&event_loop);
    let response = bed.client.fetch(bed.server.url.replace("http", "https"));
    let mut peer = crate::support::Peer::accept(&event_loop, &bed.server.listener);
    drop(response);
    peer.rest();
    event_loop.finish();
}

#[test]
fn a_connection_that_has_gone_silent_is_replaced() {
    let event_loop = TestLoop::new();
    let _keeps_it_turning = tidewheel::remote();
    let bed = Bed::new(&event_loop);
    let mut peer = bed.used_connection(9);
    for (stream, is_alive) in [(3, true), (5, false)] {
        let response = bed.request("GET", "/").timeout(secs(2)).send("");
        event_loop.pass(secs(2));
        bed.expect_error(response, "did not finish within");
        let ping = peer.expect_request(stream, "/").expect_reset(stream, CANCEL).expect(PING, 0);
        if is_alive {
            peer.send(PING, 1, 0, &ping.payload);
        }
        event_loop.pass(secs(5));
    }
    peer.expect_goodbye();
    bed.used_connection(9);
}

#[test]
fn many_cancelled_requests_do_not_get_the_others_thrown_out() {
    let event_loop = TestLoop::new();
    let mut held = Vec::new();
    let url = url_of(serve(move |req, res| match req.path() {
        "/finish" => {
            held.drain(..).chain([res]).for_each(|res: tidewheel::http::Response| res.end("done"))
        }
        _ => {
            res.flush_headers();
            held.push(res);
        }
    }));
    let client = Client::new(prior_knowledge());
    let patient = text_of(client.fetch(&url));
    for _ in 0..1200 {
        event_loop.wait(client.fetch(&url)).unwrap().destroy();
    }
    let _finish = client.fetch(format!("{url}/finish"));
    assert_eq!(event_loop.wait(patient).unwrap(), "done");
}

#[test]
fn dropping_the_loop_frees_the_listeners_of_open_and_waiting_requests() {
    let token = std::rc::Rc::new(());
    {
        let event_loop = TestLoop::new();
        let bed = Bed::new(&event_loop);
        let _peer = bed.used_connection(1);
        for _ in 0..2 {
            let request = bed.request("POST", "/");
            let held = (request.clone(), token.clone());
            request.on_drain(move |_| _ = &held);
            request.write("a");
        }
        event_loop.settle();
    }
    assert_eq!(std::rc::Rc::strong_count(&token), 1);
}
