//! A handler that computes, on one worker and on two: `cargo bench --bench group`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;

use divan::counter::ItemsCount;
use divan::{Bencher, black_box};
use tidewheel::group::{self, Layout};
use tidewheel::{LoopThread, http};

const CLIENTS: usize = 8;
const REQUESTS_EACH: usize = 50;

fn main() {
    divan::main();
}

/// A couple of milliseconds of work.
fn compute() -> u64 {
    let mut hasher = DefaultHasher::new();
    (0..black_box(500_000_u64)).for_each(|number| number.hash(&mut hasher));
    hasher.finish()
}

fn ask_repeatedly(mut client: &TcpStream) {
    for _ in 0..REQUESTS_EACH {
        let mut reply = [0; 512];
        client.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        assert!(client.read(&mut reply).unwrap() > 0 && reply.starts_with(b"HTTP/1.1 200"));
    }
}

#[divan::bench(args = [1, 2], sample_count = 9)]
fn computing_handler(bencher: Bencher, workers: usize) {
    let (boss, (report, address)) = (LoopThread::spawn().unwrap(), mpsc::channel());
    let build = |_| Ok(http::create_server(|_req, res| res.end(compute().to_string())));
    let start = move || {
        report
            .send(
                group::listen("127.0.0.1:0", Layout::Workers(workers), build).unwrap().local_addr(),
            )
            .unwrap()
    };
    boss.remote().execute(start).unwrap();
    let address = address.recv().unwrap();
    let clients = [(); CLIENTS].map(|()| TcpStream::connect(address).unwrap());

    bencher.counter(ItemsCount::new(CLIENTS * REQUESTS_EACH)).bench_local(|| {
        std::thread::scope(|scope| {
            clients.iter().for_each(|client| _ = scope.spawn(|| ask_repeatedly(client)))
        });
    });
    boss.stop();
    boss.join().unwrap();
}
