use super::{OK, Scripted};
use crate::http::{GET, post_head};
use crate::support::{Example, Peer, TestLoop};

#[test]
fn upstream_takes_three_requests_before_it_answers_any() {
    let event_loop = TestLoop::new();
    let upstream = Scripted::new(&event_loop);
    let mut example = Example::start("upstream", &[&upstream.url]);
    let mut clients = [(); 3].map(|()| Peer::connect(&event_loop, example.address));
    clients.iter_mut().for_each(|client| _ = client.send(GET));
    [(); 3].map(|()| upstream.accept().0).iter_mut().for_each(|peer| _ = peer.send(OK));
    clients.iter_mut().for_each(|client| assert_eq!(client.reply().text(), "ok"));
    let log = [(); 9].map(|()| example.next_log_line());
    assert!(log[6..].iter().all(|line| line.contains("answered")), "{log:?}");

    let offline = Example::start("upstream", &[]);
    assert!(Peer::connect(&event_loop, offline.address).get("/").text().starts_with("{\"id\":1"));
}

#[test]
fn proxy_drops_hop_by_hop_fields_and_streams_both_ways() {
    let event_loop = TestLoop::new();
    let upstream = Scripted::new(&event_loop);
    let proxy = Example::start("proxy", &[&upstream.url]);
    let mut client = Peer::connect(&event_loop, proxy.address);
    client.send(post_head(2, "Connection: X-Hop\r\nX-Hop: 1\r\nTE: trailers\r\nX-Forwarded-For: 1.2.3.4\r\nX-Kept: 1\r\n") + "a");
    let (mut server, head) = upstream.accept();
    assert!(
        head.contains("X-Kept: 1")
            && head.contains("For: 127.0.0.1")
            && !["X-Hop", "TE:", "1.2.3.4"].iter().any(|field| head.contains(field)),
        "{head}"
    );
    assert_eq!(server.take(1), b"a");

    server.send("HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\nKeep-Alive: timeout=5\r\nContent-Encoding: gzip\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n");
    let reply = client.head();
    assert_eq!(
        (
            reply.status,
            reply.header("keep-alive"),
            reply.header("content-encoding"),
            reply.head.matches("Set-Cookie").count()
        ),
        (201, None, Some("gzip"), 2)
    );
    client.send("b");
    assert_eq!(server.take(1), b"b");
    server.send("1\r\nc\r\n0\r\n\r\n");
    assert_eq!((client.chunk().unwrap(), client.chunk()), (b"c".to_vec(), None));
}

#[test]
fn proxy_tears_down_the_other_side() {
    let event_loop = TestLoop::new();
    let upstream = Scripted::new(&event_loop);
    let proxy = Example::start("proxy", &[&upstream.url]);
    for (answer, client_leaves) in
        [("", true), (&OK[..OK.len() - 1], true), ("", false), (&OK[..OK.len() - 1], false)]
    {
        let mut client = Peer::connect(&event_loop, proxy.address);
        client.send(GET);
        let (mut server, _) = upstream.accept();
        if !answer.is_empty() {
            server.send(answer);
            assert_eq!((client.head().status, client.take(1)), (200, b"o".to_vec()));
        }
        if client_leaves {
            client.reset();
            server.expect_close();
        } else {
            drop(server);
            if answer.is_empty() {
                assert_eq!(client.reply().status, 502)
            } else {
                client.expect_close()
            }
        }
    }
}
