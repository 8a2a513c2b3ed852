use super::{GET, Manual, client_of, hello};
use crate::support::{OnDrop, Record, TestLoop, secs};

const UPGRADE: &str =
    "GET / HTTP/1.1\r\nHost: h\r\nConnection: keep-alive, Upgrade\r\nUpgrade: echo\r\n\r\n";
const CONNECT: &str = "CONNECT example.test:443 HTTP/1.1\r\nHost: example.test:443\r\n\r\n";

#[test]
fn the_new_owner_gets_the_bytes_that_came_with_the_head() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |req, res| {
        let socket = res.header("X-Key", "1").upgrade(req.upgrade().unwrap()).unwrap();
        socket.pipe(socket);
    });
    let reply = client.send(format!("{UPGRADE}first frame")).head();
    assert_eq!(
        reply.head,
        "HTTP/1.1 101 Switching Protocols\r\nX-Key: 1\r\nUpgrade: echo\r\nConnection: Upgrade\r\n\r\n"
    );
    assert_eq!(client.take(11), b"first frame");
    event_loop.pass(secs(86_400));
    assert_eq!(client.send(GET).half_close().rest(), GET.as_bytes());
}

#[test]
fn a_tunnel_can_be_opened_later() {
    let event_loop = TestLoop::new();
    let (mut client, req, res) = Manual::new(&event_loop).ask(format!("{CONNECT}early"));
    event_loop.settle();
    let socket = res.tunnel().unwrap();
    socket.pipe(socket);
    assert_eq!(
        (req.target(), &*client.head().head),
        ("example.test:443", "HTTP/1.1 200 OK\r\n\r\n")
    );
    assert_eq!(client.send(" and late").half_close().rest(), b"early and late");
    assert!(res.tunnel().is_err());
}

#[test]
fn only_a_request_that_asks_can_be_taken_over() {
    let event_loop = TestLoop::new();
    let (mut client, req, res) = Manual::new(&event_loop).ask(GET);
    assert!(req.upgrade().is_none() && res.upgrade("echo").is_err() && res.tunnel().is_err());
    res.status(426).end("");
    assert_eq!(client.reply().status, 426);
}

#[test]
fn what_follows_an_untaken_connect_is_never_read_as_a_request() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, hello);
    assert_eq!(client.send(format!("{CONNECT}{GET}")).head().header("content-length"), None);
    client.expect_close();
}

#[test]
fn a_handover_frees_the_exchanges_listeners() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let freed = record.clone();
    let mut client = client_of(&event_loop, move |req, res| {
        let held = (req, OnDrop(freed.note("freed")));
        res.on_abort(move || drop(held));
        res.upgrade("echo").unwrap();
    });
    assert_eq!((client.send(UPGRADE).head().status, record.all()), (101, vec!["freed".to_owned()]));
}
