use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use exercises::closing::{Closing, LINGER, Next};

/// A blocking client, and the server's non-blocking socket with `unread` waiting in it.
fn connection(unread: &[u8]) -> (TcpStream, mio::net::TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
    let (socket, _) = listener.accept().unwrap();
    if !unread.is_empty() {
        client.write_all(unread).unwrap();
        socket.peek(&mut [0]).unwrap();
    }
    socket.set_nonblocking(true).unwrap();
    (client, mio::net::TcpStream::from_std(socket))
}

/// Steps for up to three seconds, with the clock standing still. Returns whether it said `Close`.
fn run(closing: &mut Closing, socket: &mut mio::net::TcpStream, now: Instant) -> bool {
    (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(1));
        closing.step(socket, now) == Next::Close
    })
}

#[test]
fn part_1_the_reply_survives_an_upload_that_nobody_reads() {
    let (mut client, mut socket) = connection(b"the start of an unwanted upload");
    let sent: usize = std::iter::from_fn(|| socket.write(&[0; 65536]).ok()).sum();
    let client = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(200));
        let _ = client.write_all(b"and some more of it");
        let mut received = Vec::new();
        let outcome = client.read_to_end(&mut received);
        (received.len(), outcome.err())
    });

    let now = Instant::now();
    let mut closing = Closing::begin(&socket, now).unwrap();
    let closed = run(&mut closing, &mut socket, now);
    drop(socket);
    let (received, error) = client.join().unwrap();
    assert!(
        received == sent,
        "The kernel accepted {sent} bytes of reply, but the client received only {received}.\nInput \
         that is unread at the close, or that comes after it, makes the kernel reset the connection \
         and throw away what it has yet to send. Keep the socket, and read until the peer has finished."
    );
    assert!(error.is_none(), "The client got {error:?} in place of the end. See part 2.");
    assert!(
        closed,
        "The client has closed. A read of zero bytes says so, and `step` should close."
    );
}

#[test]
fn part_2_the_peer_is_told_that_the_reply_is_over() {
    let (mut client, socket) = connection(b"");
    let _closing = Closing::begin(&socket, Instant::now()).unwrap();
    assert!(
        matches!(client.read(&mut [0]), Ok(0)),
        "The client is waiting for the end of the reply, while the server waits for the client.\n\
         `begin` has to shut down the writing half of the socket, which sends a FIN."
    );
}

#[test]
fn part_3_step_says_what_its_read_found() {
    let ((_client, mut socket), now) = (connection(b"!"), Instant::now());
    let mut closing = Closing::begin(&socket, now).unwrap();
    assert_eq!(
        [closing.step(&mut socket, now), closing.step(&mut socket, now)],
        [Next::ReadAgain, Next::Wait],
        "\nOne byte was waiting, and the client is still there. The first step reads the byte, and \
         the second meets `WouldBlock`. One read for each step keeps a flood from holding the loop."
    );
}

#[test]
fn part_4_a_peer_that_never_finishes_is_given_up() {
    let ((_client, mut socket), now) = (connection(b"still sending"), Instant::now());
    let mut closing = Closing::begin(&socket, now).unwrap();
    assert_eq!(
        closing.step(&mut socket, now + LINGER),
        Next::Close,
        "\n`LINGER` has passed. Without a limit, any client could hold a socket for ever. Go by \
         the argument `now`, and check it before you read."
    );
}

#[test]
fn part_5_the_limit_counts_from_the_beginning() {
    let ((_client, mut socket), now) = (connection(b"still sending"), Instant::now());
    let mut closing = Closing::begin(&socket, now).unwrap();
    assert_eq!(
        closing.step(&mut socket, now + LINGER - Duration::from_millis(1)),
        Next::ReadAgain,
        "\n`LINGER` has not quite passed, so `step` should still read."
    );
    assert_eq!(
        closing.step(&mut socket, now + LINGER),
        Next::Close,
        "\nA read must not postpone the limit, or a client that keeps sending could stay for ever."
    );
}

#[test]
fn part_6_a_peer_that_resets_the_connection_is_given_up() {
    let ((client, mut socket), now) = (connection(b""), Instant::now());
    socket.write_all(b"a reply that nobody reads").unwrap();
    client.peek(&mut [0]).unwrap();
    let mut closing = Closing::begin(&socket, now).unwrap();
    drop(client); // It has unread input, so this sends a reset.
    let mut poll = mio::Poll::new().unwrap();
    poll.registry().register(&mut socket, mio::Token(0), mio::Interest::READABLE).unwrap();
    poll.poll(&mut mio::Events::with_capacity(1), Some(Duration::from_secs(2))).unwrap();
    assert_eq!(
        closing.step(&mut socket, now),
        Next::Close,
        "\nThe read failed with `ConnectionReset`. No more events will come, so there is nothing \
         to wait for."
    );
}
