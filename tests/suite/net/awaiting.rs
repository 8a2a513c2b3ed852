//! Reading and writing one promise at a time.

use std::io::{self, ErrorKind};

use tidewheel::{fs, spawn};

use super::{close_error, pair};
use crate::http::{Manual, post_head, serve};
use crate::support::allocator::growth_from_now;
use crate::support::{KIB, MIB, Slot, TestLoop, ms, pattern};

#[test]
fn an_echo_in_async_style_pushes_back_and_loses_nothing() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    socket.set_allow_half_open(true);
    let echo = spawn(async move {
        while let Some(chunk) = socket.next_chunk().await? {
            socket.write(&chunk);
            socket.drained().await?;
        }
        socket.end();
        io::Result::Ok(())
    });
    let (block, growth) = (pattern(251 * KIB), growth_from_now());
    let sent = peer.flood(&block);
    assert!(growth() < MIB);
    assert!(peer.half_close().rest() == pattern(sent));
    event_loop.wait(echo).unwrap();
}

#[test]
fn a_dropped_read_loses_no_bytes() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let timed_out = Slot::of(socket.next_chunk().timeout(ms(5)));
    event_loop.pass(ms(5));
    assert!(timed_out.take().is_err());
    let never_taken = socket.next_chunk();
    peer.send("one").expect_silence();
    peer.send("two").half_close();
    drop(never_taken);
    assert_eq!(event_loop.wait(socket.text()).unwrap(), "onetwo");
}

#[test]
fn a_dropped_read_of_a_request_loses_no_bytes() {
    let event_loop = TestLoop::new();
    let (mut client, req, _res) = Manual::new(&event_loop).ask(post_head(9, "") + "one");
    assert_eq!(event_loop.wait(req.next_chunk()).unwrap().unwrap(), "one");
    let never_taken = req.next_chunk();
    client.send("two").expect_silence();
    client.send("six").expect_silence();
    drop(never_taken);
    assert_eq!(event_loop.wait(req.text()).unwrap(), "twosix");
    assert_eq!(event_loop.wait(req.next_chunk()).unwrap(), None);
}

#[test]
#[cfg(feature = "fetch")]
fn both_ends_of_http_stream_in_async_style() {
    let event_loop = TestLoop::new();
    let server = serve(|req, res| {
        spawn(async move {
            while let Some(chunk) = req.next_chunk().await.unwrap() {
                res.write(&chunk);
                res.drained().await.unwrap();
            }
            res.end("");
        });
    });
    let url = format!("http://{}", server.local_addr().unwrap());
    let received = spawn(async move {
        let request = tidewheel::http::request("POST", &url);
        request.end(pattern(8 * MIB));
        let (response, mut all) = (request.response().await?, Vec::new());
        while let Some(chunk) = response.next_chunk().await? {
            all.extend_from_slice(&chunk);
        }
        io::Result::Ok(all)
    });
    assert!(event_loop.wait(received).unwrap() == pattern(8 * MIB));
}

#[test]
fn waiting_for_a_drain_leaves_no_listener_behind() {
    let event_loop = TestLoop::new();
    let (socket, _peer) = pair(&event_loop);
    socket.write(pattern(32 * MIB));
    event_loop.settle();
    let growth = growth_from_now();
    (0..10_000).for_each(|_| drop(socket.drained()));
    event_loop.settle();
    assert!(growth() < 16 * KIB);
}

#[test]
fn a_failure_outlives_the_close_with_its_kind_and_code() {
    let event_loop = TestLoop::new();
    let (socket, peer) = pair(&event_loop);
    let (closed, drained) = (close_error(socket), socket.drained());
    event_loop.wait(drained).unwrap();
    peer.reset();
    event_loop.until(|| closed.is_filled());
    event_loop.settle();
    for error in [
        event_loop.wait(socket.next_chunk()).unwrap_err(),
        event_loop.wait(socket.bytes()).unwrap_err(),
        event_loop.wait(socket.drained()).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        assert!(error.raw_os_error().is_some(), "{error:?}");
    }
    let late = close_error(socket);
    event_loop.settle();
    assert_eq!(late.take(), closed.take());
}

#[test]
fn a_missing_file_is_not_found_however_late_it_is_read() {
    let event_loop = TestLoop::new();
    let file = fs::read_stream("no such file");
    event_loop.finish();
    assert_eq!(event_loop.wait(file.text()).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn outcomes_that_nobody_asks_for_take_bounded_memory() {
    let event_loop = TestLoop::new();
    let close_many = || {
        for _ in 0..400 {
            (0..100).for_each(|_| tidewheel::net::Socket::connecting().destroy());
            event_loop.step();
        }
    };
    close_many();
    let growth = growth_from_now();
    close_many();
    assert!(growth() < 16 * KIB);
}

#[test]
fn reads_that_wait_together_get_the_chunks_in_order() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    let [first, second, third] = [(); 3].map(|()| Slot::of(socket.next_chunk()));
    peer.send("one");
    event_loop.until(|| first.is_filled());
    peer.send("two").half_close();
    event_loop.until(|| third.is_filled());
    let chunks = [first, second, third].map(|read| read.take().unwrap());
    assert_eq!(chunks, [Some("one".into()), Some("two".into()), None]);
}

#[test]
fn a_body_that_is_cut_is_an_error_for_each_read() {
    let event_loop = TestLoop::new();
    let (client, req, res) = Manual::new(&event_loop).ask(post_head(9, "") + "one");
    event_loop.wait(req.next_chunk()).unwrap();
    drop(client);
    assert!(event_loop.wait(req.next_chunk()).is_err());
    assert!(event_loop.wait(req.next_chunk()).is_err());
    assert!(event_loop.wait(req.text()).is_err());
    assert!(event_loop.wait(res.drained()).is_err());
}

#[test]
fn a_file_is_copied_a_chunk_at_a_time_with_pauses_between() {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let (from, to) = (folder.path().join("from"), folder.path().join("to"));
    std::fs::write(&from, pattern(3 * MIB)).unwrap();
    let (source, sink) = (fs::read_stream(&from), fs::write_stream(&to));
    let copy = async move {
        while let Some(chunk) = source.next_chunk().await? {
            sink.write(&chunk);
            sink.drained().await?;
            tidewheel::sleep(ms(100_000)).await;
        }
        sink.end();
        io::Result::Ok(())
    };
    event_loop.block_on(copy).unwrap().unwrap();
    event_loop.run().unwrap();
    assert!(std::fs::read(to).unwrap() == pattern(3 * MIB));
}

#[test]
fn a_slow_reader_gets_all_of_a_socket_whose_peer_has_ended() {
    let event_loop = TestLoop::new();
    let (socket, mut peer) = pair(&event_loop);
    socket.end();
    let (mut all, mut chunks) = (Vec::new(), 0);
    let mut read = socket.next_chunk();
    peer.send(pattern(600 * KIB)).half_close();
    while let Some(chunk) = event_loop.wait(read).unwrap() {
        all.extend_from_slice(&chunk);
        chunks += 1;
        assert!(chunks < 100, "the chunks are tiny");
        event_loop.pass(ms(25_000));
        read = socket.next_chunk();
    }
    assert!(all == pattern(600 * KIB));
}

#[test]
#[cfg(unix)]
fn a_slow_reader_gets_all_that_a_child_wrote_before_its_exit() {
    use std::process::{Command, Stdio};

    let event_loop = TestLoop::new();
    let mut command = Command::new("sh");
    command.args(["-c", "echo one; read go; echo two"]);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let child = tidewheel::process::spawn(child).unwrap();
    let output = child.stdout().unwrap();
    assert_eq!(event_loop.wait(output.next_chunk()).unwrap().unwrap(), "one\n");
    child.stdin().unwrap().write("\n");
    event_loop.wait(child.wait()).unwrap();
    event_loop.pass(ms(5000));
    assert_eq!(event_loop.wait(output.text()).unwrap(), "two\n");
}

#[test]
fn a_file_waits_for_a_reader_that_also_listens_for_its_end() {
    let (event_loop, file) = (TestLoop::new(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, pattern(MIB)).unwrap();
    for source in [fs::read_stream(&file), fs::stream_from(io::Cursor::new(pattern(MIB)), "bytes")]
    {
        let first = source.next_chunk();
        source.on_end(|| {});
        let first = event_loop.wait(first).unwrap().unwrap();
        event_loop.pass(ms(3_600_000));
        assert!(
            [first.to_vec(), event_loop.wait(source.bytes()).unwrap()].concat() == pattern(MIB)
        );
    }
}

#[test]
#[cfg(feature = "fetch")]
fn a_client_requests_drain_listener_does_not_keep_it_alive() {
    let (event_loop, witness) = (TestLoop::new(), std::rc::Rc::new(()));
    let server = crate::client::Scripted::new(&event_loop);
    let (request, held) = (tidewheel::http::request("POST", &server.url), witness.clone());
    request.on_drain(move |_| drop(held.clone()));
    request.write("begun");
    let (mut peer, _) = server.accept();
    drop(request);
    peer.rest();
    event_loop.finish();
    assert_eq!(std::rc::Rc::strong_count(&witness), 1);
}

#[test]
fn a_write_after_the_end_makes_drained_an_error() {
    let event_loop = TestLoop::new();
    let (socket, _peer) = pair(&event_loop);
    socket.end();
    event_loop.wait(socket.drained()).unwrap();
    socket.write("too late");
    assert_eq!(
        event_loop.wait(socket.drained()).unwrap_err().kind(),
        std::io::ErrorKind::BrokenPipe
    );
}

#[test]
fn the_rest_after_the_last_chunk_is_empty_and_a_late_end_listener_is_called() {
    let (event_loop, record) = (TestLoop::new(), crate::support::Record::default());
    let (socket, mut peer) = pair(&event_loop);
    peer.send("all").half_close();
    assert_eq!(event_loop.wait(socket.next_chunk()).unwrap().unwrap(), "all");
    event_loop.wait(socket.closed()).unwrap();
    assert_eq!(event_loop.wait(socket.text()).unwrap(), "");
    socket.on_end(record.note("end"));
    event_loop.settle();
    assert_eq!(record.all(), ["end"]);
}
