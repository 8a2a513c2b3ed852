use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use exercises::back_pressure::{HIGH_WATER_MARK, Output};

/// A socket that answers each write from a script, and is full when the script has run out.
struct Scripted {
    script: std::vec::IntoIter<Result<usize, ErrorKind>>,
    taken: Vec<u8>,
    refusals: usize,
}

impl Scripted {
    fn new(script: Vec<Result<usize, ErrorKind>>) -> Self {
        Self { script: script.into_iter(), taken: Vec::new(), refusals: 0 }
    }
}

impl Write for Scripted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(answer) = self.script.next() else {
            self.refusals += 1;
            assert!(self.refusals < 100, "`flush` spins on a full socket. Return at `WouldBlock`.");
            return Err(ErrorKind::WouldBlock.into());
        };
        self.taken.write(&bytes[..answer?.min(bytes.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn part_1_a_large_reply_arrives_whole() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut socket, _) = listener.accept().unwrap();
    socket.set_nonblocking(true).unwrap();
    let reply = b"0123456789".repeat(2_000_000);

    let mut output = Output::default();
    output.write(&reply);
    // The client is slow to start, so the first flush fills the kernel's buffers.
    let client = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(100));
        let mut received = Vec::new();
        client.read_to_end(&mut received).map(|_| received)
    });
    let began = Instant::now();
    while output.queued_bytes() > 0 {
        output.flush(&mut socket).expect("A full socket is not an error");
        assert!(began.elapsed().as_secs() < 10, "The queue never empties. Remove what was sent.");
        std::thread::sleep(Duration::from_millis(1));
    }
    drop(socket);

    let received = client.join().unwrap().unwrap();
    assert!(
        received == reply,
        "The server wrote {} bytes to a real socket, and the client received {}, with no error on \
         either side.\n`write` returns how many bytes the kernel took. Remove just those from the queue.",
        reply.len(),
        received.len()
    );
}

#[test]
fn part_2_flush_goes_on_until_the_socket_is_full() {
    let mut socket = Scripted::new(vec![Ok(3), Err(ErrorKind::Interrupted), Ok(2)]);
    let mut output = Output::default();
    output.write(b"high tide");
    output.flush(&mut socket).expect("Neither `Interrupted` nor `WouldBlock` is a failure");
    assert_eq!(
        (String::from_utf8_lossy(&socket.taken).as_ref(), output.queued_bytes()),
        ("high ", 4),
        "\nThe socket would take 3 bytes, be interrupted, take 2 more and then be full. Shown are \
         what it got and how much is still queued.\nKeep writing until `WouldBlock`, since only \
         then is the kernel sure to send another event."
    );
}

#[test]
fn part_3_a_broken_socket_is_reported() {
    let cases =
        [(Err(ErrorKind::BrokenPipe), ErrorKind::BrokenPipe), (Ok(0), ErrorKind::WriteZero)];
    for (answer, expected) in cases {
        let mut output = Output::default();
        output.write(b"anyone there?");
        assert_eq!(
            output.flush(&mut Scripted::new(vec![answer])).map_err(|error| error.kind()),
            Err(expected),
            "\nThe socket answered {answer:?}. Unless `flush` reports it, the loop never closes it."
        );
    }
}

#[test]
fn part_4_a_fast_writer_is_told_to_stop() {
    let mut output = Output::default();
    let accepted = (0..10_000).take_while(|_| output.write(&[0; 1024])).count();
    let queued = output.queued_bytes();
    assert!(
        queued == HIGH_WATER_MARK,
        "The client reads nothing, and a writer that heeds `write` has queued {queued} bytes for \
         it.\n`write` should take the bytes, and return false if the queue has reached {HIGH_WATER_MARK}."
    );
    assert!(
        (accepted + 1) * 1024 == queued,
        "The write that filled the queue returned true, and the next one was lost.\nQueue the bytes \
         first, and look at the length afterwards."
    );
    output.write(b"more");
    assert!(
        output.queued_bytes() == queued + 4,
        "Four bytes were written to a full queue, and they are lost.\nFalse only asks the writer to \
         stop, so `write` has to take them all the same."
    );
}
