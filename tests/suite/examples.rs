//! Each example, run as its header says.

use crate::http::{GET, post_head};
use crate::support::{Example, Peer, TestLoop, example_command};

pub fn output_of(name: &str, arguments: &[&str]) -> String {
    let output = example_command(name).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_http_examples_answer() {
    let event_loop = TestLoop::new();
    for (name, arguments, expected) in [
        ("hello", &[][..], "Hello world!"),
        ("hello_pipeline", &[], "Hello world!"),
        ("hello_group", &["3"], "Hello world!"),
        ("echo", &[], "ping"),
        ("delayed_db", &["20"], "Hello World!"),
    ] {
        let example = Example::start(name, arguments);
        assert_eq!(
            Peer::connect(&event_loop, example.address)
                .send(post_head(4, "") + "ping")
                .reply()
                .text(),
            expected
        );
    }
}

#[test]
fn the_tcp_examples_answer() {
    let event_loop = TestLoop::new();
    for (name, expected) in
        [("tcp_hello", "Hello World\n"), ("tcp_echo", "ping"), ("olleh", "gnip\n")]
    {
        let example = Example::start(name, &[]);
        assert_eq!(
            Peer::connect(&event_loop, example.address).send("ping").half_close().rest(),
            expected.as_bytes()
        );
    }
}

#[test]
fn chat_relays_whole_lines_and_survives_a_reset() {
    let (event_loop, mut chat) = (TestLoop::new(), Example::start("chat", &[]));
    let [mut first, mut second, mut third] =
        [(); 3].map(|()| Peer::connect(&event_loop, chat.address));
    third.send("from telnet\r\nnever finished");
    assert_eq!([first.take_through("\n"), second.take_through("\n")], ["from telnet\r\n"; 2]);
    third.reset();
    assert!(chat.next_log_line().contains("reset"));
    first.send("from ").send("nc\n");
    assert_eq!(second.take_through("\n"), "from nc\n");
    first.expect_silence();
}

#[test]
fn sse_streams_and_notices_a_departure() {
    let (event_loop, mut sse) = (TestLoop::new(), Example::start("sse", &[]));
    let mut client = Peer::connect(&event_loop, sse.address);
    assert!(client.get("/").text().contains("EventSource"));
    assert_eq!(
        client.send(GET.replacen('/', "/events", 1)).head().header("content-type"),
        Some("text/event-stream")
    );
    assert_eq!(
        [client.chunk().unwrap(), client.chunk().unwrap()],
        [b"data: 0\n\n", b"data: 1\n\n"]
    );
    client.reset();
    assert!(sse.next_log_line().contains("a client left"));
}

#[test]
fn phases_prints_the_order_of_a_turn() {
    let expected = "\
main:   the script ends
          tick
          microtask
timers: zero timeout from the main script
          tick, straight after its callback
poll:   data has arrived
check:  immediate from the main script
check:  immediate from I/O, in the same turn
close:  the socket has closed
timers: zero timeout from I/O, in the next turn
";
    assert_eq!(output_of("phases", &[]), expected);
}

#[test]
fn a_bad_address_or_a_busy_port_is_one_line_and_exit_code_1() {
    let running = Example::start("hello", &[]);
    for address in ["nonsense".to_owned(), running.address.unwrap().to_string()] {
        let output = example_command("hello").arg(&address).output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), complaint.lines().count(), output.stdout.len()),
            (Some(1), 1, 0)
        );
        assert!(complaint.contains(&address), "{complaint}");
    }
}

#[test]
#[cfg(unix)]
fn at_the_descriptor_limit_a_server_logs_once_and_recovers_unprompted() {
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "ulimit -n 64 && exec \"$0\" 127.0.0.1:0"])
        .arg(example_command("hello").get_program());
    let (event_loop, mut hello) = (TestLoop::new(), Example::from_command(&mut limited));
    let mut clients: Vec<_> = (0..100).map(|_| Peer::connect(&event_loop, hello.address)).collect();
    assert!(hello.next_log_line().contains("cannot accept"));
    assert_eq!(clients[0].get("/").status, 200);
    clients.drain(..50);
    clients.iter_mut().for_each(|client| assert_eq!(client.get("/").status, 200));
    assert!(!hello.stop().concat().contains("cannot accept"));
}

#[test]
fn event_machine_runs_each_job_on_the_loops_thread() {
    let output = output_of("event_machine", &[]);
    let mut lines: Vec<_> = output.lines().collect();
    assert_eq!(
        (lines.remove(0), lines.pop()),
        ("[main] posting", Some("[main] the loop has finished"))
    );
    lines.sort_unstable();
    let expected = [
        "a little later",
        "at a date",
        "at once",
        "guest is logged in",
        "still turning while the password is checked",
    ];
    assert_eq!(lines, expected.map(|line| format!("[tidewheel-loop] {line}")));
}

#[test]
fn udp_echo_answers() {
    let (example, client, mut reply) = (
        Example::start("udp_echo", &[]),
        std::net::UdpSocket::bind("127.0.0.1:0").unwrap(),
        [0; 4],
    );
    client.set_read_timeout(Some(crate::support::PATIENCE)).unwrap();
    client.send_to(b"ping", example.address.unwrap()).and(client.recv(&mut reply)).unwrap();
    assert_eq!(&reply, b"ping");
}

#[test]
#[cfg(unix)]
fn static_files_serves_its_folder_and_nothing_else() {
    use std::os::unix::fs::symlink;
    let (event_loop, outside) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let (root, large) = (outside.path().join("site"), crate::support::pattern(3_000_000));
    std::fs::create_dir_all(root.join("docs")).unwrap();
    for (name, contents) in [
        ("../secret", &b"secret"[..]),
        ("../site-private", b"secret"),
        (".env", b"secret"),
        ("docs/index.html", b"page"),
        ("é b.CSS", b""),
        ("large.png", &large),
    ] {
        std::fs::write(root.join(name), contents).unwrap();
    }
    for (link, target) in [
        ("out", "../secret"),
        ("up", ".."),
        ("sibling", "../site-private"),
        ("env", ".env"),
        ("loop", "loop"),
        ("in.html", "docs/index.html"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    let _not_a_file = std::os::unix::net::UnixListener::bind(root.join("socket")).unwrap();
    let example = Example::start("static_files", &[root.to_str().unwrap()]);
    let mut client = Peer::connect(&event_loop, example.address);

    let html = "text/html; charset=utf-8";
    for (path, kind, body) in [
        ("/docs/", html, &b"page"[..]),
        ("/in.html?x", html, b"page"),
        ("/%C3%A9%20b.CSS", "text/css; charset=utf-8", b""),
        ("/large.png", "image/png", &large),
    ] {
        let reply = client.get(path);
        assert!(
            (reply.status, reply.header("content-type"), &reply.body[..])
                == (200, Some(kind), body),
            "{path}"
        );
    }
    let absolute = format!("/{}", outside.path().join("secret").display());
    for path in [
        "/../secret",
        "/%2e%2e/secret",
        "/docs/..%2f..%2fsecret",
        &absolute,
        "/out",
        "/up/secret",
        "/sibling",
        "/.env",
        "/env",
        "/loop",
        "/a%00b",
        "/socket",
        "/",
        "/large.png/x",
    ] {
        assert_eq!(client.get(path).status, 404, "{path}");
    }
    assert_eq!(client.get("//docs").header("location"), Some("./docs/"));
    assert_eq!(
        client.send("HEAD /large.png HTTP/1.1\r\nHost: h\r\n\r\n").head().header("content-length"),
        Some("3000000")
    );
    assert_eq!(client.send(post_head(0, "")).reply().status, 405);
}
