//! The whole server. Unlike the other tests, these need several exercises to be done.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

struct Server(Child, String);

impl Server {
    fn start() -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_server"));
        command.arg("127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self(child, line.trim().replace("listening on ", ""))
    }

    fn send(&self, pieces: &[&str]) -> TcpStream {
        let mut client = TcpStream::connect(&self.1).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        for piece in pieces {
            let _ = client.write_all(piece.as_bytes());
            sleep(Duration::from_millis(50));
        }
        client
    }

    /// Returns as much of the reply's body as arrives.
    fn ask(&self, pieces: &[&str]) -> String {
        let mut reply = String::new();
        let _ = self.send(pieces).read_to_string(&mut reply);
        reply.split_once("\r\n\r\n").map_or("", |(_, body)| body).into()
    }

    fn get(&self, path: &str) -> String {
        self.ask(&[&format!("GET {path} HTTP/1.1\r\n\r\n")])
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn it_answers_from_a_callback_a_task_and_a_thread() {
    let server = Server::start();
    assert_eq!(server.get("/"), "Hello from your own loop!\n");
    assert_eq!(server.get("/slow"), "Sorry to keep you.\n", "See `timers` and `executor`.");
    assert_eq!(server.get("/thread"), "Hello from a thread!\n", "See `inbox`.");
}

#[test]
fn it_survives_a_panic() {
    let server = Server::start();
    assert_eq!(server.get("/panic"), "The handler panicked.\n", "See `scope`.");
    assert_eq!(server.get("/"), "Hello from your own loop!\n");
}

#[test]
fn it_reads_a_request_in_pieces() {
    let body = Server::start().ask(&["GET / HT", "TP/1.1\r\n\r", "\n"]);
    assert_eq!(body, "Hello from your own loop!\n", "See `head`.");
}

#[test]
fn it_sends_all_of_a_large_reply_despite_unread_input() {
    let body = Server::start().ask(&["GET /big HTTP/1.1\r\n\r\n", "unwanted"]);
    assert_eq!(body.len(), 50_000_000, "See `back_pressure` and `closing`.");
}

#[test]
fn it_does_not_give_one_client_the_reply_of_another() {
    let server = Server::start();
    drop(server.send(&["GET /slow HTTP/1.1\r\n\r\n"]));
    sleep(Duration::from_millis(100));
    let mut silent = server.send(&[]);
    silent.set_read_timeout(Some(Duration::from_millis(2500))).unwrap();
    let read = silent.read(&mut [0; 100]);
    assert!(read.is_err(), "A client that asked for nothing got a reply. See `handles`.");
}
