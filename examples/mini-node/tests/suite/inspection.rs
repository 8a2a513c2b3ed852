//! Looking at the running loop: its handles, its load, its trace and its memory.

use std::io::Write;

use libtest_mimic::Trial;

use crate::support::{Runtime, Server, connect, finish, folder_with, in_package, read_all};
use crate::support::{trial, under_mini_node};

const ROUTES: [&str; 7] = ["hello", "headers", "body", "tick", "immediate", "timer", "caught"];
const REQUESTS_PER_CONNECTION: usize = 50;

pub fn trials() -> Vec<Trial> {
    let mut trials =
        under_mini_node![handles_and_stats_show_the_live_loop, a_trace_is_whole_however_it_ends];
    let has_proc = cfg!(target_os = "linux");
    trials.push(trial("memory_is_flat (needs /proc)", memory_is_flat).with_ignored_flag(!has_proc));
    trials
}

fn handles_and_stats_show_the_live_loop() {
    let input = "const server = net.createServer().listen(0, '127.0.0.1'), timer = setInterval(() => {}, 1e5)
        server.address().port\n.handles\nserver.close(), clearInterval(timer), 'CLOSED'\n.handles\n.stats\n";
    let printed = finish(&mut Runtime::Mini.command(), input).success();
    let (open, closed) = printed.split_once("CLOSED").unwrap();
    let address = format!("127.0.0.1:{}", open.lines().nth(1).unwrap());
    for handle in [&*address, "interval"] {
        assert!(open.contains(handle) && !closed.contains(handle), "{handle} in {printed}");
    }
    assert!(closed.contains("turns"), "{printed}");
}

fn a_trace_is_whole_however_it_ends() {
    for ending in ["", "process.exit()", "throw 1"] {
        let source = format!("setTimeout(() => setImmediate(() => {{ {ending} }}))");
        let folder = folder_with(&[("main.js", &source)]);
        let mut command = Runtime::Mini.command();
        finish(command.current_dir(&folder).arg("main.js").env("TIDEWHEEL_TRACE", "out.json"), "");
        let trace = std::fs::read_to_string(folder.path().join("out.json")).unwrap();
        serde_json::from_str::<serde_json::Value>(&trace).expect(ending);
        assert!(
            trace.contains("bindings/timers.rs") && trace.contains("immediate"),
            "{ending}: {trace}"
        );
    }
}

/// `FLAT_REQUESTS=1000000`, with `--release`, is the full measurement.
fn memory_is_flat() {
    let requests = std::env::var("FLAT_REQUESTS").map_or(15_000, |count| count.parse().unwrap());
    let server = Runtime::Mini.serve(&in_package("tests/busy-server.js"), &[]);
    let samples = [(); 10].map(|()| {
        (0..requests / 10 / REQUESTS_PER_CONNECTION).for_each(|_| use_one_connection(&server));
        resident_kib(&server)
    });
    if std::env::var_os("FLAT_REQUESTS").is_some() {
        println!("KiB after each tenth of {requests} requests: {samples:?}");
    }
    // The slack is for the allocator, and for cycles that wait for the collector.
    assert!(samples[9] <= samples[2] + 256, "{samples:?}");
}

fn use_one_connection(server: &Server) {
    let host = format!("HTTP/1.1\r\nHost: {}", server.address);
    let post = |route| format!("POST /{route} {host}\r\nContent-Length: 2\r\n\r\nhi");
    let posts: String = ROUTES.iter().cycle().take(REQUESTS_PER_CONNECTION - 1).map(post).collect();
    let mut stream = connect(&server.address);
    stream
        .write_all(format!("{posts}GET /fetch {host}\r\nConnection: close\r\n\r\n").as_bytes())
        .unwrap();
    assert_eq!(read_all(stream).matches("done.").count(), REQUESTS_PER_CONNECTION);
}

fn resident_kib(server: &Server) -> usize {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", server.process.0.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}
