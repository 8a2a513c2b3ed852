//! A failure that nobody observes is reported once, with the user's line. One that is observed is not.

use std::io;
use std::process::Command;

use tidewheel::{Promise, fs, http, net, promise, sleep, spawn, spawn_blocking, spawn_cancellable};

use crate::support::{Peer, TestLoop, logged, ms, pattern};

const MISSING: &str = "no/such/folder/file";

fn at(line: u32) -> usize {
    logged(&format!("{}:{line}:", file!()))
}

#[test]
fn each_unobserved_failure_is_logged_once_with_its_line_and_its_cause() {
    struct OwnError;

    let event_loop = TestLoop::new();
    let first = line!() + 1;
    fs::write(MISSING, "lost");
    fs::read(MISSING);
    fs::write_stream(MISSING).write("lost");
    fs::read_stream("Cargo.toml").pipe(fs::write_stream(MISSING));
    spawn(async { fs::read(MISSING).await.map(drop) });
    spawn(async { Ok::<_, Box<dyn std::error::Error>>(fs::write(MISSING, "").await?) });
    spawn_blocking(|| std::fs::write(MISSING, "lost"));
    drop(fs::write(MISSING, "lost").timeout(ms(1)));
    spawn(async { Err::<u64, _>(OwnError) });
    net::connect("not an address");
    let last = line!() - 1;
    event_loop.run().unwrap();
    assert_eq!((first..=last).map(at).collect::<Vec<_>>(), [1; 10]);
    assert_eq!((logged("(os error 2)"), logged("OwnError"), logged("")), (8, 1, 10));
}

#[test]
fn a_failure_that_is_observed_however_late_is_not_logged() {
    let event_loop = TestLoop::new();
    let late = fs::read(MISSING);
    fs::write(MISSING, "").then(|result| assert!(result.is_err()));
    fs::write_stream(MISSING).on_close(|error| assert!(error.is_some()));
    spawn(async { io::Result::Ok(()) });
    spawn_cancellable(async { Err::<(), _>("never reached") }).1.cancel();
    event_loop.run().unwrap();
    assert_eq!(event_loop.wait(late).unwrap_err().kind(), io::ErrorKind::NotFound);
    assert_eq!(logged(""), 0);
}

#[test]
fn work_that_can_never_go_on_is_logged() {
    let event_loop = TestLoop::new();
    let first = line!() + 1;
    promise::<()>().0.then(|()| unreachable!());
    spawn(promise::<()>().0);
    let (never, resolver) = tidewheel::extend::unreferenced_promise::<()>();
    spawn(never);
    let (_sender, receiver) = async_channel::unbounded::<()>();
    spawn_cancellable(async move { receiver.recv().await }).1.unref();
    event_loop.run().unwrap();
    drop((event_loop, resolver));
    assert_eq!([first, first + 1, first + 3].map(at), [1; 3]);
    assert_eq!(["will never run", "could wake it", "never finished", ""].map(logged), [1, 1, 1, 3]);
}

#[test]
fn stopping_the_loop_reports_none_of_what_it_cuts_short() {
    let event_loop = TestLoop::new();
    spawn(async { sleep(ms(10)).await });
    Promise::all([sleep(ms(10))]).then(drop);
    sleep(ms(1)).then(|()| tidewheel::stop());
    event_loop.run().unwrap();
    drop(event_loop);
    assert_eq!(logged(""), 0);
}

#[test]
fn a_client_that_leaves_is_not_the_programs_failure() {
    let event_loop = TestLoop::new();
    let echo =
        net::create_server(|socket| drop(socket.pipe(socket))).listen("127.0.0.1:0").unwrap();
    let web = http::create_async_server(async |req, res| {
        res.end(req.bytes().await?);
        Ok(())
    });
    let web = web.listen("127.0.0.1:0").unwrap();
    let head = "POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 100\r\n\r\n";
    for (address, server) in [(echo.local_addr(), echo), (web.local_addr(), web.net())] {
        let mut peer = Peer::connect(&event_loop, address);
        peer.send(head).send(pattern(10));
        event_loop.settle();
        socket2::SockRef::from(&peer.stream).set_linger(Some(ms(0))).unwrap();
        drop(peer);
        event_loop.until(|| server.connections() == 0);
    }
    event_loop.settle();
    assert_eq!(logged("failed"), 0);
}

#[test]
fn with_no_logger_reports_go_to_standard_error() {
    const MARK: &str = "TIDEWHEEL_TEST_WITHOUT_A_LOGGER";
    let line = line!() + 3;
    if std::env::var_os(MARK).is_some() {
        let event_loop = tidewheel::EventLoop::new().unwrap();
        fs::write(MISSING, "lost");
        let server = http::create_async_server(async |_, _| Err("out of ink".into()));
        let client =
            net::connect(server.unref().listen("127.0.0.1:0").unwrap().local_addr().unwrap());
        client.write("GET / HTTP/1.0\r\n\r\n");
        client.on_end(|| {});
        return event_loop.run().unwrap();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.args(["--exact", &name]).env(MARK, "1").output().unwrap();
    let printed = String::from_utf8(output.stderr).unwrap();
    let has = |cause, line| {
        printed.lines().any(|it| it.contains(cause) && it.contains(&format!("{}:{line}:", file!())))
    };
    assert!(has(MISSING, line) && has("out of ink", line + 1), "{printed}");
}

#[test]
fn an_error_is_not_lost_inside_a_combinator() {
    let (event_loop, fails) = (TestLoop::new(), || fs::write(MISSING, ""));
    Promise::all([fails(), sleep(ms(100)).map(Ok)]).timeout(ms(10)).then(drop);
    let kept = (fails().timeout(ms(10)), fails().settled(), Promise::all([fails()]));
    event_loop.run().unwrap();
    assert_eq!(logged(MISSING), 1);
    drop(kept);
    assert_eq!((logged(MISSING), logged(file!())), (4, 4));
}

#[test]
fn what_block_on_leaves_for_later_is_not_reported() {
    let event_loop = TestLoop::new();
    event_loop.block_on(async { (sleep(ms(1)).await, spawn(sleep(ms(1)))) }).unwrap();
    drop(event_loop);
    assert_eq!(logged(""), 0);
}

#[test]
fn a_promise_that_is_abandoned_inside_a_set_of_futures_is_reported() {
    use futures::stream::{FuturesUnordered, StreamExt};

    let event_loop = TestLoop::new();
    let (early, (late, resolver)) = (promise::<()>().0, promise());
    spawn(FuturesUnordered::from_iter([early, late]).count());
    sleep(ms(1)).then(move |()| drop(resolver));
    event_loop.pass(ms(1));
    assert_eq!(logged("waits in vain"), 2);
}

#[test]
fn a_write_is_finished_even_if_the_loop_is_stopped() {
    let folder = tempfile::tempdir().unwrap();
    tidewheel::run(|| {
        fs::write(folder.path().join("state"), pattern(20 << 20));
        tidewheel::stop();
        Ok(())
    })
    .unwrap();
    assert_eq!(folder.path().join("state").metadata().unwrap().len(), 20 << 20);
}
