//! The crate's own servers and clients under random faults.
//!
//! Whatever happens to the network, no byte is lost, doubled or reordered; no body that was cut is
//! taken as whole; each callback runs once; and no handle is left. Where nothing happens, all succeeds.
//! `TIDEWHEEL_TEST_SEEDS=FIRST..END` chooses other seeds.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use tidewheel::extend::random;
use tidewheel::http::{self, Client, ClientOptions, Http2, Request, Response};
use tidewheel::sim::{self, Fault, Sim};
use tidewheel::stream::Sink;
use tidewheel::{Promise, net, set_timeout, sleep, spawn, timeout, tls, websocket};

use crate::support::{TestLoop, logged};

#[expect(dead_code, reason = "its `main` is not called")]
#[path = "../../../examples/proxy.rs"]
mod proxy;

static IDENTITY: LazyLock<(tls::Identity, String)> =
    LazyLock::new(|| tls::Identity::self_signed(&["server", "proxy"]).unwrap());

static TRUST: LazyLock<tls::ClientConfig> =
    LazyLock::new(|| tls::ClientConfig::trusting(&IDENTITY.1).unwrap());

/// Its period is a prime, so that a lost or repeated piece shows. Each message is a slice of it.
static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| Vec::from_iter(0..=250).repeat(1000));

fn below(bound: usize) -> usize {
    (random() % bound as u64) as usize
}

fn any_length() -> usize {
    below([1, 20, 20, 300, 300, 5000, 20_000, 150_000][below(8)])
}

fn message(number: usize, length: usize) -> &'static [u8] {
    &PATTERN[number..][..length]
}

fn pause() -> Promise<()> {
    sleep(Duration::from_micros(below([1, 1000, 30_000][below(3)]) as u64))
}

/// Writes in pieces, with pauses, and does not end.
async fn write_slowly(sink: &impl Sink, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let piece;
        (piece, bytes) = bytes.split_at(bytes.len().min(1 + below(2 * bytes.len())));
        sink.write(piece);
        pause().await;
    }
}

/// Reads a chunk at a time, with pauses. It must get a start of `expected`, and all of it before an end.
async fn read_slowly(
    next_chunk: impl Fn() -> Promise<io::Result<Option<tidewheel::stream::Bytes>>>,
    mut expected: &[u8],
) -> io::Result<()> {
    while let Some(chunk) = next_chunk().await? {
        expected = expected.strip_prefix(&*chunk).expect("other bytes arrived than were sent");
        if below(4) == 0 {
            pause().await;
        }
    }
    assert!(expected.is_empty(), "a body that lacks {} bytes was taken as whole", expected.len());
    Ok(())
}

/// What the hosts tell the test.
#[derive(Clone, Default)]
struct Ledger {
    owed: Rc<RefCell<Vec<Owed>>>,
    errors: Rc<RefCell<Vec<String>>>,
    /// The `POST`s that have reached a handler, which none may do twice.
    posts: Rc<RefCell<Vec<usize>>>,
    /// The requests whose handlers ran, and those whose responses arrived whole.
    handled: Rc<RefCell<Vec<usize>>>,
    answered: Rc<RefCell<Vec<usize>>>,
    server: Rc<Cell<Option<http::Server>>>,
}

/// A callback that must run once: its name, its host's life, and whether it has run.
type Owed = (&'static str, std::rc::Weak<Life>, bool);

/// It lasts as long as a host's loop.
#[derive(Default)]
struct Life;

impl Ledger {
    /// The result must be called, unless its host ends first.
    fn owe(&self, name: &'static str) -> impl FnOnce() + use<> {
        let (owed, position) = (self.owed.clone(), self.owed.borrow().len());
        owed.borrow_mut().push((name, Rc::downgrade(&tidewheel::extend::loop_local()), false));
        move || owed.borrow_mut()[position].2 = true
    }

    /// Runs one of a client's tasks, which must finish.
    fn attempt(&self, work: impl Future<Output = io::Result<()>> + 'static) {
        let (errors, done) = (self.errors.clone(), self.owe("a client's task"));
        spawn(async move {
            pause().await;
            if let Err(error) = work.await {
                errors.borrow_mut().push(error.to_string());
            }
            done();
        });
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Http1,
    Http2,
    Http1OverTls,
    Http2OverTls,
}

impl Scheme {
    fn of(number: u64) -> Self {
        // Handshakes take most of a run's time, so there are fewer of those.
        let plain = [Self::Http1, Self::Http2].repeat(3);
        [&plain[..], &[Self::Http1OverTls, Self::Http2OverTls]].concat()[number as usize % 8]
    }

    fn has_tls(self) -> bool {
        matches!(self, Self::Http1OverTls | Self::Http2OverTls)
    }

    fn url(self, host: &str) -> String {
        format!("{}://{host}:1", if self.has_tls() { "https" } else { "http" })
    }

    fn listen(self, server: http::Server) -> io::Result<http::Server> {
        match self.has_tls() {
            true => server.listen_tls("0.0.0.0:1", &tls::ServerConfig::new(IDENTITY.0.clone())),
            false => server.listen("0.0.0.0:1"),
        }
    }

    fn client(self) -> Client {
        let http2 = match self {
            Self::Http1 | Self::Http1OverTls => Http2::Never,
            Self::Http2 => Http2::PriorKnowledge,
            Self::Http2OverTls => Http2::Negotiate,
        };
        Client::new(ClientOptions { tls: TRUST.clone(), http2, ..ClientOptions::default() })
    }
}

/// `/NUMBER/UP/DOWN` takes a body of one length and gives one of the other, in any of several ways.
async fn handle(ledger: Ledger, req: Request, res: Response) -> Result<(), Box<dyn Error>> {
    let numbers: Vec<usize> = req.path()[1..].split('/').map(|it| it.parse().unwrap()).collect();
    let (number, up, down) = (numbers[0], message(numbers[0], numbers[1]), numbers[2]);
    ledger.handled.borrow_mut().push(number);
    if req.method() == "POST" {
        assert!(!ledger.posts.borrow().contains(&number), "a POST was sent twice");
        ledger.posts.borrow_mut().push(number);
    }
    let (finished, closed) = (ledger.owe("on_finish"), ledger.owe("a request's on_close"));
    res.on_finish(|_| finished());
    req.on_close(|_| closed());
    let read = match below(2) {
        0 => req.bytes().await.map(|body| assert!(body == up, "a request's body is wrong")),
        _ => read_slowly(|| req.next_chunk(), up).await,
    };
    if read.is_err() {
        res.destroy();
    } else if below(2) == 0 {
        pause().await;
        res.end(message(number, down));
    } else {
        if below(2) == 0 {
            res.header("Content-Length", down.to_string());
        }
        write_slowly(&res, message(number, down)).await;
        res.end("");
    }
    Ok(())
}

async fn call(ledger: Ledger, client: Client, url: String, number: usize) -> io::Result<()> {
    let (method, up) = if below(2) == 0 { ("GET", 0) } else { ("POST", any_length()) };
    let down = message(number, any_length());
    let request = client.request(method, format!("{url}/{number}/{up}/{}", down.len()));
    let response = request.response();
    if up > 0 && below(2) == 0 {
        write_slowly(&request, message(number, up)).await;
        request.end("");
    } else {
        request.end(message(number, up));
    }
    let response = response.await?;
    if !response.is_success() {
        return Err(io::Error::other(format!("status {}", response.status())));
    }
    let closed = ledger.owe("a response's on_close");
    response.on_close(|_| closed());
    match below(8) {
        0 => response.destroy(),
        1..4 => assert!(response.bytes().await? == down, "a response's body is wrong"),
        _ => read_slowly(|| response.next_chunk(), down).await?,
    }
    ledger.answered.borrow_mut().push(number);
    Ok(())
}

fn add_server(sim: &mut Sim, ledger: &Ledger, scheme: Scheme) {
    let ledger = ledger.clone();
    sim.host("server", move || {
        let own = ledger.clone();
        let server = http::create_async_server(move |req, res| handle(own.clone(), req, res));
        ledger.server.set(Some(scheme.listen(server)?));
        Ok(())
    });
}

/// It outlives its work, so that what it leaves open can be seen.
fn add_client(sim: &mut Sim, main: impl Fn() + 'static) {
    sim.host("client", move || {
        set_timeout(Duration::MAX, || {});
        main();
        Ok(())
    });
    sim.spare("client");
    sim.random_faults(Fault::ALL);
}

fn add_http_client(sim: &mut Sim, ledger: &Ledger, scheme: Scheme, host: &'static str) {
    let ledger = ledger.clone();
    add_client(sim, move || {
        let client = scheme.client();
        for lane in 0..1 + below(3) {
            let (own, client) = (ledger.clone(), client.clone());
            ledger.attempt(async move {
                let mut outcome = Ok(());
                for number in (0..1 + below(3)).map(|turn| 10 * lane + turn) {
                    let call = call(own.clone(), client.clone(), scheme.url(host), number);
                    outcome = outcome.and(call.await);
                }
                outcome
            });
        }
    });
}

/// Runs until every fault and every time limit is over, and checks what is left.
fn run_and_check(sim: &mut Sim, ledger: &Ledger, hosts: &[&str]) -> io::Result<()> {
    if sim.seed().is_multiple_of(5) {
        sim.set_buffer_size(500 + sim.seed() as usize % 3000);
    }
    sim.run_for(Duration::from_secs(7200))?;
    for (name, life, has_run) in ledger.owed.borrow().iter() {
        assert!(*has_run || life.strong_count() == 0, "{name} never ran to its end");
    }
    for (host, handles) in hosts.iter().filter_map(|host| Some((host, sim.handles(host)?))) {
        assert!(handles.len() == 1, "{host} has more left than its server or its timer: {handles}");
    }
    let errors = ledger.errors.borrow();
    assert!(errors.is_empty() || !sim.faults().is_empty(), "it failed with no fault: {errors:?}");
    Ok(())
}

pub fn direct(sim: &mut Sim) -> io::Result<()> {
    let (ledger, scheme) = (Ledger::default(), Scheme::of(sim.seed()));
    add_server(sim, &ledger, scheme);
    add_http_client(sim, &ledger, scheme, "server");
    run_and_check(sim, &ledger, &["server", "client"])
}

pub fn proxied(sim: &mut Sim) -> io::Result<()> {
    let (ledger, front, back) =
        (Ledger::default(), Scheme::of(sim.seed()), Scheme::of(sim.seed() / 8));
    add_server(sim, &ledger, back);
    sim.host("proxy", move || {
        let (client, upstream) = (back.client(), back.url("server"));
        let server =
            http::create_server(move |req, res| proxy::forward(&client, &upstream, req, res));
        front.listen(server).map(drop)
    });
    add_http_client(sim, &ledger, front, "proxy");
    run_and_check(sim, &ledger, &["server", "proxy", "client"])
}

/// The server is closed in the midst of the requests. It must end, and answer those that it has begun.
pub fn closing(sim: &mut Sim) -> io::Result<()> {
    let (ledger, scheme) = (Ledger::default(), Scheme::of(sim.seed()));
    add_server(sim, &ledger, scheme);
    add_http_client(sim, &ledger, scheme, "server");
    sim.random_faults(&[Fault::Partition, Fault::OneWayPartition, Fault::Reset, Fault::Stall]);
    sim.run_for(Duration::from_micros(sim.seed().wrapping_mul(7919) % 60_000))?;
    let report = Rc::new(Cell::new(None));
    let (server, own) = (ledger.server.get().unwrap(), report.clone());
    sim.enter("server", || server.close().then(move |report| own.set(Some(report))));
    sim.run_until_done("server")?;
    let (cut, was_calm) =
        (report.get().expect("the close never resolved").cut, sim.faults().is_empty());
    sim.random_faults(&[]);
    sim.run_for(Duration::from_secs(3600))?;
    let errors = ledger.errors.take(); // Those who came too late were refused.
    let answered = ledger.answered.borrow();
    let lost = ledger.handled.borrow().iter().copied().find(|it| !answered.contains(it));
    assert!(!was_calm || (cut, lost) == (0, None), "{cut} cut, and {lost:?} lost: {errors:?}");
    run_and_check(sim, &ledger, &["client"])
}

pub fn web_sockets(sim: &mut Sim) -> io::Result<()> {
    let ledger = Ledger::default();
    let scheme = if sim.seed().is_multiple_of(4) { Scheme::Http1OverTls } else { Scheme::Http1 };
    let (own, echoed) = (ledger.clone(), Rc::new(Cell::new(0)));
    sim.host("server", move || {
        let (ledger, echoed) = (own.clone(), echoed.clone());
        let server = http::create_server(move |req, res| {
            let Ok(peer) = websocket::accept(&req, &res) else { return };
            let (closed, echoed) = (ledger.owe("a server's on_close"), echoed.clone());
            echoed.set(0);
            peer.on_message(move |message| {
                let number = echoed.replace(echoed.get() + 1);
                assert!(matches!(message, websocket::Message::Binary(it) if it[0] == number));
                if !peer.send(message) {
                    peer.pause();
                }
            });
            peer.on_drain(move || peer.resume());
            peer.on_close(|_| closed());
        });
        scheme.listen(server).map(drop)
    });
    let own = ledger.clone();
    add_client(sim, move || {
        let ledger = own.clone();
        own.attempt(async move {
            let url = scheme.url("server").replacen("http", "ws", 1);
            let peer = websocket::connect_with(&scheme.client(), url, &[]).await?;
            let (closed, (ending, resolver)) =
                (ledger.owe("a client's on_close"), tidewheel::promise());
            peer.on_close(move |how| resolver.resolve((closed(), how).1));
            let messages = Vec::from_iter((0..below(8)).map(|it| message(it, 1 + any_length())));
            messages.iter().for_each(|message| _ = peer.send(*message));
            for expected in messages {
                let echo =
                    peer.next_message().await?.expect("a connection that broke ended in order");
                assert!(echo.as_bytes() == expected, "a message is wrong");
                pause().await;
            }
            peer.close(4000, "done");
            let how = ending.await;
            assert!(how.code == 4000 || how.error.is_some(), "{how:?}");
            how.error.map_or(Ok(()), Err)
        });
    });
    run_and_check(sim, &ledger, &["server", "client"])
}

/// TLS has an end of its own, so even a crash must not pass for one. Bare TCP has not, and gets
/// only resets.
pub fn streams(sim: &mut Sim) -> io::Result<()> {
    let has_tls = sim.seed().is_multiple_of(2);
    const PATIENCE: Duration = Duration::from_secs(1000);
    let (ledger, length) = (Ledger::default(), sim.seed() as usize * 7919 % 100_000);
    let exchange = move |socket: net::Socket| async move {
        socket.set_allow_half_open(true);
        let closed = socket.closed();
        let writing = spawn(async move {
            write_slowly(&socket, message(0, length)).await;
            socket.end();
        });
        let reading = read_slowly(|| socket.next_chunk(), message(0, length));
        let outcome = timeout(PATIENCE, reading).await.flatten().inspect_err(|_| socket.destroy());
        writing.await;
        outcome.and(closed.await)
    };
    let own = ledger.clone();
    sim.host("server", move || {
        let ledger = own.clone();
        let server = net::create_server(move |socket| ledger.attempt(exchange(socket)));
        if has_tls {
            server.set_tls(&tls::ServerConfig::new(IDENTITY.0.clone()))?;
        }
        server.listen("0.0.0.0:1").map(drop)
    });
    let own = ledger.clone();
    add_client(sim, move || {
        let connect = move |to| if has_tls { tls::connect(to, &TRUST) } else { net::connect(to) };
        own.attempt(async move { exchange(connect("server:1")).await })
    });
    sim.random_faults(if has_tls { Fault::ALL } else { &[Fault::Reset] });
    run_and_check(sim, &ledger, &["server", "client"])
}

#[track_caller]
fn explore(scenario: fn(&mut Sim) -> io::Result<()>) {
    let _captures_the_log = TestLoop::new();
    sim::explore(seeds(), scenario).unwrap();
    assert_eq!(logged("has no close listener"), 0, "a failure was reported twice");
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("TIDEWHEEL_TEST_SEEDS") else { return 0..100 };
    let (first, end) = range.split_once("..").expect("a range of seeds, such as 0..20000");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn http_in_both_versions() {
    explore(direct);
}

#[test]
fn the_proxy() {
    explore(proxied);
}

#[test]
fn a_graceful_close() {
    explore(closing);
}

#[test]
fn websockets() {
    explore(web_sockets);
}

#[test]
fn tcp_and_tls() {
    explore(streams);
}

#[test]
fn each_of_them_repeats_here_and_in_another_process() {
    let mut digests = Vec::new();
    for scenario in [direct, proxied, closing, web_sockets, streams] {
        for seed in 4..8 {
            sim::self_check(seed, scenario).unwrap();
            digests.push(super::exploring::digest_of(seed, scenario));
        }
    }
    super::exploring::compare_with_another_process(&digests);
}
