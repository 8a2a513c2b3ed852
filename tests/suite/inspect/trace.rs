use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Example, Peer, TestLoop, example_command};

const VARIABLE: &str = "TIDEWHEEL_TRACE";

fn place(name: &str) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    (folder, path)
}

fn read(path: &Path) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn serve(example: &str, path: &Path, max_mib: &str) -> Example {
    let mut command = example_command(example);
    command.arg("127.0.0.1:0").env(VARIABLE, path).env("TIDEWHEEL_TRACE_MAX_MIB", max_mib);
    Example::from_command(&mut command)
}

/// Reads the trace of a running program until it is as wanted.
fn wait_for(event_loop: &TestLoop, path: &Path, is_ready: impl Fn(&str) -> bool) {
    event_loop.until(|| is_ready(&String::from_utf8_lossy(&std::fs::read(path).unwrap())));
}

pub fn record(example: &str) -> Vec<Value> {
    let (_folder, path) = place("out.json");
    std::fs::write(&path, "an older and longer file".repeat(10_000)).unwrap();
    assert!(example_command(example).env(VARIABLE, &path).output().unwrap().status.success());
    read(&path)
}

/// Turns, phases and callbacks as an indented list. Listeners follow their caller, once each.
pub fn outline(events: &[Value]) -> String {
    let (mut lines, mut depth) = (Vec::<String>::new(), 0);
    for event in events {
        let name = event["name"].as_str().unwrap_or("");
        match (event["ph"].as_str().unwrap(), lines.last_mut()) {
            ("B", Some(line)) if depth > 2 && line.ends_with(name) => {}
            ("B", Some(line)) if depth > 2 => *line += &format!(" > {name}"),
            ("B", _) => lines.push("  ".repeat(depth) + name),
            _ => {}
        }
        depth = depth + usize::from(event["ph"] == "B") - usize::from(event["ph"] == "E");
    }
    assert_eq!(depth, 0);
    lines.join("\n")
}

#[test]
fn a_trace_has_the_turns_phases_and_callbacks_in_order() {
    let events = record("phases");
    let expected = "\
script
  script
  tick
  microtask
  socket #0: end of phase
turn 1
  timers
    timeout
    tick
  poll
    socket #0: ready > on_data
  check
    immediate
    immediate
  close
    socket #0: close > on_close
turn 2
  timers
    timeout";
    assert_eq!(outline(&events), expected);
    assert_eq!(events.iter().filter(|event| event["name"] == "on_close").count(), 1);
    assert!(events.is_sorted_by_key(|event| event["ts"].as_f64()));
}

#[test]
fn a_callback_has_its_line_and_the_callback_that_scheduled_it() {
    let events = record("phases");
    let source = include_str!("../../../examples/phases.rs");
    let callback_at = |code: &str| {
        let line = source.lines().position(|line| line.contains(code)).unwrap() + 1;
        let at = format!("examples/phases.rs:{line}");
        &events.iter().find(|event| event["ph"] == "B" && event["args"]["at"] == *at).unwrap()["args"]
    };
    for (effect, cause) in [
        ("immediate from the main", "tidewheel::run("),
        ("straight after its callback", "set_timeout("),
        ("immediate from I/O", "socket.on_data("),
    ] {
        let (scheduler, cause) = (&callback_at(effect)["scheduled_by"], callback_at(cause));
        assert_eq!((&scheduler["id"], &scheduler["at"]), (&cause["id"], &cause["at"]));
    }
}

#[test]
fn all_that_is_queued_runs_or_is_cancelled() {
    for example in ["phases", "timers", "promises", "back_pressure"] {
        let mut waiting = std::collections::HashSet::new();
        let mut queued = 0;
        for event in record(example) {
            let key = (event["tid"].as_u64(), event["args"]["id"].as_u64());
            match event["cat"].as_str() {
                Some("queued") => queued += u32::from(waiting.insert(key)),
                Some("cancelled") => assert!(waiting.remove(&key), "{event}"),
                _ => _ = waiting.remove(&key),
            }
        }
        assert!(queued > 0 && waiting.is_empty(), "{example}: {waiting:?}");
    }
}

#[test]
fn a_killed_server_leaves_a_whole_trace_with_no_payload() {
    let (event_loop, (_folder, path)) = (TestLoop::new(), place("out.json"));
    let example = serve("echo", &path, "1");
    let mut peer = Peer::connect(&event_loop, example.address);
    peer.send("POST /secret HTTP/1.1\r\nHost: secret\r\nContent-Length: 6\r\n\r\nsecret").reply();
    wait_for(&event_loop, &path, |text| {
        text.contains("request handler") && text.lines().nth_back(2).unwrap().contains("sleep")
    });
    example.stop();
    let text = Value::from(read(&path)).to_string();
    assert!(text.contains("examples/echo.rs:") && !text.contains("\"src/"));
    assert!(!text.contains("secret") && !text.contains("127.0.0.1"));
}

#[test]
fn a_page_stands_alone_and_shows_how_long_a_callback_has_been_stuck() {
    let (event_loop, (_folder, path)) = (TestLoop::new(), place("Out.HTML"));
    let example = serve("blocking", &path, "1");
    let mut peer = Peer::connect(&event_loop, example.address);
    peer.send("GET /spin HTTP/1.0\r\n\r\n");
    let micros =
        |line: &str| serde_json::from_str::<Value>(line.trim_end_matches(',')).ok()?["ts"].as_f64();
    wait_for(&event_loop, &path, |page| match page.lines().rev().collect::<Vec<_>>()[..] {
        ["]</script>", end, last, ..] if last.contains("request handler") => {
            micros(end) > micros(last).map(|began| began + 50_000.0)
        }
        _ => false,
    });
    example.stop();
    let page = std::fs::read_to_string(&path).unwrap();
    let events = page.split_once("id=\"events\">").unwrap().1.strip_suffix("</script>\n").unwrap();
    assert!(serde_json::from_str::<Vec<Value>>(events).unwrap().len() > 10);
    assert!(!page.contains("src=") && !page.contains("://"));
}

#[test]
fn a_full_trace_stops_and_says_so_and_the_program_goes_on() {
    let (event_loop, (_folder, path)) = (TestLoop::new(), place("out.json"));
    let mut example = serve("hello", &path, "1");
    let mut peer = Peer::connect(&event_loop, example.address);
    (0..2000).for_each(|_| assert_eq!(peer.get("/").status, 200));
    while !example.next_log_line().contains("TIDEWHEEL_TRACE_MAX_MIB") {}
    assert_eq!(peer.get("/").status, 200);
    assert!(path.metadata().unwrap().len() < (1 << 20) + 200);
    assert_eq!(read(&path).iter().nth_back(1).unwrap()["name"], "the trace is full");
}

#[test]
#[cfg(unix)]
fn a_full_disk_leaves_a_whole_trace() {
    let (event_loop, (_folder, path)) = (TestLoop::new(), place("out.json"));
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$0\" 127.0.0.1:0"]);
    command.arg(example_command("hello").get_program()).env(VARIABLE, &path);
    let mut example = Example::from_command(command.env("RUST_LOG", "warn"));
    let mut peer = Peer::connect(&event_loop, example.address);
    (0..200).for_each(|_| assert_eq!(peer.get("/").status, 200));
    while !example.next_log_line().contains("the trace has stopped") {}
    assert!(read(&path).len() > 100);
}

#[test]
fn loops_share_a_file_and_a_second_process_leaves_it_alone() {
    let (event_loop, (_folder, path)) = (TestLoop::new(), place("out.json"));
    let mut command = example_command("hello_group");
    let example = Example::from_command(command.args(["127.0.0.1:0", "2"]).env(VARIABLE, &path));
    assert!(example_command("phases").env(VARIABLE, &path).output().unwrap().status.success());
    wait_for(&event_loop, &path, |text| text.matches("\"cat\":\"sleep\"").count() >= 3);
    example.stop();
    assert_eq!(read(&path).iter().filter(|event| event["ph"] == "M").count(), 3);
    assert!(!std::fs::read_to_string(&path).unwrap().contains("phases.rs"));
}

#[test]
fn a_bad_setting_is_named_and_no_other_kind_of_file_is_touched() {
    let (folder, path) = place("notes.txt");
    std::fs::write(&path, "precious").unwrap();
    for (path, max_mib, complaint) in [
        (path.clone(), "1", "must end in .html or .json"),
        (folder.path().join("missing/out.json"), "1", "missing/out.json"),
        (folder.path().join("out.json"), "lots", "TIDEWHEEL_TRACE_MAX_MIB must be"),
    ] {
        let mut command = example_command("hello");
        command.arg("127.0.0.1:0").env(VARIABLE, path).env("TIDEWHEEL_TRACE_MAX_MIB", max_mib);
        let output = command.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint), "{output:?}");
        assert_eq!(output.status.code(), Some(1));
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), "precious");
}
