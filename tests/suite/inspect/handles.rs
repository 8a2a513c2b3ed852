use std::io::ErrorKind;
use std::time::SystemTime;

use tidewheel::{
    EventLoop, OnPanic, http, inspect, net, on_check, promise, remote, set_immediate, set_interval,
    set_timeout, set_timeout_at_date, sleep, spawn, spawn_blocking,
};

use crate::support::{Peer, TestLoop, ms, secs};

/// Each handle's kind, its line relative to `base`, and whether it keeps the loop alive.
fn listed(base: u32) -> Vec<(&'static str, u32, bool)> {
    let handles = inspect::handles();
    assert!(handles.iter().all(|handle| handle.origin.file() == file!()), "{handles}");
    handles.iter().map(|it| (it.kind, it.origin.line() - base, it.keeps_alive)).collect()
}

#[test]
fn each_kind_is_listed_with_the_line_that_made_it() {
    let _event_loop = TestLoop::new();
    let (_release, wait) = std::sync::mpsc::channel::<()>();
    let base = line!();
    set_timeout(secs(5), || {});
    set_interval(secs(2), |_| {});
    set_immediate(|| {});
    on_check(|_| {});
    let _promise = promise::<()>();
    let _remote = remote();
    spawn_blocking(move || wait.recv());
    let _nap = sleep(secs(1));
    net::UdpSocket::bind("127.0.0.1:0").unwrap();
    spawn(std::future::pending::<()>());
    set_timeout(secs(9), || {}).unref();
    set_timeout(secs(9), || {}).cancel();
    on_check(|_| {}).cancel();

    let alive = ["timeout", "interval", "immediate", "hook", "resolver", "remote", "pool job"];
    let kinds = alive.into_iter().chain(["timeout", "UDP socket", "task", "timeout"]);
    let expected: Vec<_> = kinds.zip(1..).map(|(kind, line)| (kind, line, line <= 9)).collect();
    assert_eq!(listed(base), expected);
}

#[test]
fn timers_say_when_they_are_due() {
    let event_loop = TestLoop::new();
    set_timeout(secs(5), || {});
    set_interval(secs(2), |_| {});
    set_timeout_at_date(SystemTime::now() + secs(3601), || {});
    event_loop.advance(ms(1500));
    let handles = inspect::handles();
    assert_eq!(handles[0].detail, "due in 3.5s");
    assert_eq!(handles[1].detail, "every 2s, next in 500.0ms");
    assert!(handles[2].detail.starts_with("due in 3599") || handles[2].detail.contains("3600"));
}

#[test]
fn a_server_and_its_sockets_show_their_addresses_and_none_of_the_librarys_parts() {
    let event_loop = TestLoop::new();
    let base = line!();
    let server = http::create_server(|_, res| res.end("ok"));
    let address = server.listen("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut peer = Peer::connect(&event_loop, Some(address));
    peer.get("/");

    assert_eq!(listed(base), [("socket", 1, true), ("server", 2, true)]);
    let handles = inspect::handles();
    assert_eq!(handles[0].detail, format!("{address} to {}", peer.stream.local_addr().unwrap()));
    assert_eq!(handles[1].detail, address.to_string());

    server.close();
    server.close_all_connections();
    event_loop.finish();
    assert_eq!(inspect::handles().to_string(), "open handles: 0; keeping the loop alive: 0");
}

#[test]
#[cfg(all(unix, feature = "fetch"))]
fn what_the_library_opens_for_a_call_is_put_down_to_that_call() {
    use tidewheel::process::{self, Signal};

    let event_loop = TestLoop::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, folder) = (silent.local_addr().unwrap(), tempfile::tempdir().unwrap());
    let mut cat = std::process::Command::new("cat");
    cat.stdin(std::process::Stdio::piped());
    let base = line!();
    net::connect(address);
    http::fetch(format!("http://{address}/")).then(drop);
    process::spawn(&mut cat).unwrap();
    net::create_server(|_| {}).listen(&*folder.path().join("door")).unwrap();
    tidewheel::fs::read_stream("Cargo.toml");
    process::on_signal(Signal::WINCH, |_| {}).unwrap();
    event_loop.until(|| {
        let handles = inspect::handles();
        handles.iter().all(|it| it.detail != "connecting" && it.kind != "pool job")
    });

    let found = listed(base);
    let kinds = ["socket", "socket", "child", "socket", "server", "socket", "signal listener"];
    let expected = kinds.into_iter().zip([1, 2, 3, 3, 4, 5, 6]);
    assert_eq!(found, expected.map(|(kind, line)| (kind, line, line < 5)).collect::<Vec<_>>());
    let printed = inspect::handles().to_string();
    for detail in ["pipe to a child", "/door", "Cargo.toml"] {
        assert!(printed.contains(detail), "{printed}");
    }
}

#[test]
fn a_crowd_from_one_line_prints_as_a_few_and_a_count() {
    let _event_loop = TestLoop::new();
    for _ in 0..10_000 {
        set_timeout(secs(1), || {});
    }
    let printed = inspect::handles().to_string();
    assert_eq!(printed.lines().count(), 7);
    assert!(printed.contains("alive: 10000") && printed.contains("and 9995 more"), "{printed}");
}

#[test]
fn run_within_lists_what_was_forgotten() {
    let line = line!() + 2;
    let outcome =
        inspect::run_within(ms(5), || net::create_server(|_| {}).listen("127.0.0.1:0").map(drop));
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(format!("{error:?}").contains("\n  alive  server  127.0.0.1:"), "{error:?}");
    assert!(error.to_string().contains(&format!("{}:{line}", file!())), "{error}");
}

#[test]
fn run_within_counts_real_time_and_reports_a_panic_first() {
    let event_loop = EventLoop::builder().virtual_clock().build().unwrap();
    set_timeout(secs(1_000_000_000), || {});
    event_loop.run_within(secs(15)).unwrap();
    set_interval(secs(1), |_| {});
    assert!(event_loop.run_within(ms(5)).unwrap_err().to_string().contains("every 1s"));
    drop(event_loop);

    let event_loop = TestLoop::with(OnPanic::Contain);
    let _resolver = promise::<()>();
    set_immediate(|| panic!("before it could resolve"));
    assert!(event_loop.run_within(ms(5)).unwrap_err().to_string().contains("before it could"));
}
