use std::io::{ErrorKind, Read};

use tidewheel::http::{self, Client, ClientOptions};

use super::odd_requests::redirect_to;
use super::{OK, Scripted, text_of};
use crate::support::{KIB, MIB, Slot, TestLoop, ms, secs};

#[test]
fn a_deadline_covers_redirects_and_the_body() {
    let event_loop = TestLoop::new();
    let server = Scripted::new(&event_loop);
    let hasty = Client::new(ClientOptions { timeout: ms(300), ..Default::default() });
    for (by_option, sent) in [(true, ""), (true, &OK[..OK.len() - 1]), (false, &OK[..OK.len() - 1])]
    {
        let text = Slot::of(text_of(match by_option {
            true => hasty.fetch(&server.url),
            false => hasty.request("GET", &server.url).timeout(ms(1)).timeout(ms(300)).send(""),
        }));
        let (mut first, _) = server.accept();
        event_loop.pass(ms(200));
        first.send(redirect_to("/next"));
        let (mut second, _) = server.accept();
        second.send(sent);
        event_loop.pass(ms(99));
        assert!(!text.is_filled());
        event_loop.pass(ms(1));
        let error = text.take().unwrap_err();
        let message = format!("the request to {} did not finish within 300ms", server.url);
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::TimedOut, message));
        second.expect_close();
    }
}

#[test]
fn a_deadline_reaches_a_paused_reader_and_spares_a_body_that_has_arrived() {
    let (event_loop, _keeps_it_turning) = (TestLoop::new(), tidewheel::remote());
    for (sent, expected) in
        [(&OK[..OK.len() - 1], Err(ErrorKind::TimedOut)), (OK, Ok("ok".to_owned()))]
    {
        let (server, closed) = (Scripted::new(&event_loop), Slot::new());
        let request = http::request("GET", &server.url);
        let (response, (mut peer, _)) = (request.timeout(secs(1)).send(""), server.accept());
        peer.send(sent);
        let (response, fill) = (event_loop.wait(response).unwrap(), closed.filler());
        response.on_close(move |_| fill(()));
        event_loop.pass(secs(2));
        assert_eq!(closed.is_filled(), expected.is_err());
        assert_eq!(event_loop.wait(response.text()).map_err(|error| error.kind()), expected);
        // Whatever is tried afterwards is harmless, and gives no second answer.
        request.cancel();
        response.destroy();
        assert!(
            event_loop.wait(response.text()).is_err()
                && event_loop.wait(request.response()).is_err()
        );
    }
}

#[test]
fn a_connection_is_reused_only_while_the_server_is_sure_to_keep_it() {
    for (hint, method, idle_ms, is_reused) in [
        ("Keep-Alive: timeout=5, max=100\r\n", "POST", 3900, true),
        ("Keep-Alive: timeout=5\r\n", "POST", 4100, false),
        ("Keep-Alive: max=9, Timeout=5\r\n", "GET", 4100, false),
        ("Keep-Alive: timeout=1\r\n", "POST", 400, true),
        ("Keep-Alive: timeout=0\r\n", "GET", 0, false),
        ("Keep-Alive: timeout=18446744073709551615\r\n", "POST", 29_000, true),
        ("Keep-Alive: timeout=600\r\n", "GET", 30_000, false),
        ("", "POST", 900, true),
        ("", "POST", 1900, false),
        ("", "GET", 29_000, true),
    ] {
        let (event_loop, _keeps_it_turning) = (TestLoop::new(), tidewheel::remote());
        let server = Scripted::new(&event_loop);
        let (mut peer, _) = server.exchange(OK.replace("Content", &format!("{hint}Content")));
        event_loop.pass(ms(idle_ms));
        let text = text_of(http::request(method, &server.url).send(""));
        if is_reused {
            peer.take_through("\r\n\r\n");
        } else {
            peer.expect_close();
            peer = server.accept().0;
        }
        peer.send(OK);
        assert_eq!(event_loop.wait(text).unwrap(), "ok");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_upload_that_is_read_slowly_through_a_reverse_proxy_is_making_progress() {
    let event_loop = TestLoop::new();
    let upstream = Scripted::new(&event_loop);
    socket2::SockRef::from(&upstream.listener).set_recv_buffer_size(8 * KIB).unwrap();
    let url = upstream.url.clone();
    let proxy = http::create_async_server(move |req, res| {
        let outgoing = http::request("POST", &url);
        async move {
            req.pipe(outgoing.header("Content-Length", MIB.to_string()));
            outgoing.response().await?.pipe(res).await?;
            Ok(())
        }
    });
    let url = super::url_of(proxy.listen("127.0.0.1:0").unwrap());
    let patient = Client::new(ClientOptions { progress_timeout: secs(9999), ..Default::default() });
    let text = text_of(patient.request("POST", url).send(vec![0; MIB]));
    let (mut peer, _) = upstream.accept();
    let (mut left, mut buffer) = (MIB - peer.received.len(), [0; 16 * KIB]);
    // At about 4 KiB a second, this takes four times the limit.
    event_loop.until(|| {
        let count = peer.stream.read(&mut buffer).unwrap_or(0);
        event_loop.pass(ms(count as u64 / 4));
        left -= count;
        left == 0
    });
    peer.send(OK);
    assert_eq!(event_loop.wait(text).unwrap(), "ok");
}
