use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};

#[test]
fn every_route_answers() {
    let mut server = Command::new(env!("CARGO_BIN_EXE_axum-example"))
        .arg("127.0.0.1:0")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let first_line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ask = |(line, body): (&str, &str)| {
        let mut client = TcpStream::connect(first_line.trim_start_matches("listening on "))?;
        let length = body.len();
        write!(
            client,
            "{line} HTTP/1.1\r\nHost: h\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
        )?;
        client.shutdown(Shutdown::Write)?;
        std::io::read_to_string(client)
    };
    let replies = [
        ("GET /", ""),
        ("GET /hello/t%C3%A9", ""),
        ("GET /slow", ""),
        ("POST /sum", "[1, 2.5]"),
        ("POST /sum", "["),
        ("GET /nothing", ""),
    ]
    .map(ask);
    server.kill().and(server.wait()).unwrap();

    let expected = [
        ("200", "Hello world!"),
        ("200", "Hello, té!\n"),
        ("200", "wait.\n"),
        ("200", "{\"sum\":3.5}"),
        ("400", ""),
        ("404", ""),
    ];
    for (reply, (status, ending)) in replies.into_iter().map(Result::unwrap).zip(expected) {
        assert!(reply[9..].starts_with(status) && reply.ends_with(ending), "{reply}");
    }
}

#[test]
fn there_is_no_tokio_in_the_build() {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let tree = cargo.args(["tree", "--offline", "--edges", "normal"]).output().unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    assert!(tree.contains("axum v") && !tree.contains("tokio"), "{tree}");
}
