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
    for (name, expected) in [("tcp_hello", "Hello World\n"), ("tcp_echo", "ping")] {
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
    assert_eq!(hello.stop(), [""; 0]);
}
