use std::io::{Read, Write};
use std::time::Duration;

use exercises::fairness::{Outcome, Readers};
use mio::{Events, Interest, Poll, Token};

#[test]
fn part_1_a_flood_does_not_keep_a_quiet_client_waiting() {
    let mut readers = Readers::default();
    readers.mark_ready("flood");
    readers.mark_ready("quiet");
    let (mut flood_reads, mut waited_for) = (0, None);
    readers.serve(|socket| {
        match socket {
            "flood" => flood_reads += 1,
            _ => waited_for = Some(flood_reads),
        }
        // A real flood would never end, but this test has to.
        let has_more = socket == "flood" && flood_reads < 1_000_000;
        if has_more { Outcome::MaybeMore } else { Outcome::Drained }
    });
    let waited_for =
        waited_for.expect("The quiet client was ready, but was not read in this turn.");
    assert!(
        waited_for <= 1,
        "The quiet client waited while the flooding one was read {waited_for} times.\nRead each \
         socket once, and then go on to the next."
    );
    assert!(
        flood_reads == 1,
        "The flood was read {flood_reads} times in one turn, and meanwhile no timer could fire and no \
         client could connect.\nServe only the sockets that were in the queue when `serve` began."
    );
}

#[test]
fn part_2_what_is_left_is_read_without_a_new_event() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (socket, _) = listener.accept().unwrap();
    client.write_all(b"one event, four reads").unwrap();
    socket.set_nonblocking(true).unwrap();
    let (mut socket, mut poll) = (mio::net::TcpStream::from_std(socket), Poll::new().unwrap());
    poll.registry().register(&mut socket, Token(0), Interest::READABLE).unwrap();

    let (mut readers, mut events) = (Readers::default(), Events::with_capacity(8));
    let mut received = String::new();
    for _turn in 0..10 {
        let sleep = Duration::from_millis(if readers.has_work() { 0 } else { 30 });
        poll.poll(&mut events, Some(sleep)).unwrap();
        events.iter().for_each(|event| readers.mark_ready(event.token()));
        readers.serve(|_| {
            let mut buffer = [0; 6];
            let Ok(count @ 1..) = socket.read(&mut buffer) else { return Outcome::Drained };
            received += str::from_utf8(&buffer[..count]).unwrap();
            Outcome::MaybeMore
        });
    }
    assert!(
        received == "one event, four reads",
        "After ten turns the server has only {received:?}, and the rest is stuck in the kernel.\n\
         The poll reports a socket once. If you stop before `Drained`, it is up to you to remember it."
    );
    assert!(
        !readers.has_work(),
        "A drained socket must leave the queue, or the loop never sleeps."
    );
}

#[test]
fn part_3_more_events_do_not_buy_more_reads() {
    let (mut readers, mut reads) = (Readers::default(), 0);
    for _ in 0..5 {
        readers.mark_ready("flood");
        readers.mark_ready("other");
    }
    readers.serve(|socket| {
        reads += usize::from(socket == "flood");
        Outcome::Drained
    });
    assert!(
        reads == 1,
        "A socket that was marked five times was read {reads} times in one turn.\nA flood raises \
         new events while it is still in the queue, so `mark_ready` must not add it twice."
    );
}
