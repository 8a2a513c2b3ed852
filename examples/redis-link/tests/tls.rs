//! TLS to a real Redis, where it is installed.

use std::cell::Cell;
use std::io;

use libtest_mimic::Arguments;
use redis_link::testing::{PATIENCE, Redis, trial};
use redis_link::{Client, Frame, Server};

fn main() {
    let trials = [
        trial("a_trusted_server_answers (needs redis-server)", trusted),
        trial("a_wrong_certificate_is_refused (needs redis-server)", refused),
    ];
    let trials = trials.map(|trial| trial.with_ignored_flag(!Redis::is_installed()));
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

fn server(redis: &Redis, host: &str) -> Server {
    Server::parse(&format!("rediss://:secret@{host}:{}", redis.tls_port.unwrap())).unwrap()
}

/// The answer to the first greeting, or why there was none.
fn greet(server: Server) -> Result<Frame, String> {
    let (sender, outcomes) = std::sync::mpsc::channel();
    tidewheel::run(|| {
        let (outcome, resolver) = tidewheel::promise();
        let resolver = Cell::new(Some(resolver));
        let client = Client::open(server, &["PING"], PATIENCE, move |change| {
            resolver.take().into_iter().for_each(|resolver| resolver.resolve(change.clone()));
        });
        outcome.timeout(PATIENCE).then(move |outcome| {
            drop(client);
            sender.send(outcome.unwrap()).unwrap();
        });
        io::Result::Ok(())
    })
    .unwrap();
    outcomes.recv().unwrap()
}

fn trusted() {
    let redis = Redis::start_with_tls(Some("secret"));
    let server = server(&redis, "localhost").with_tls(Some(&redis.ca_file())).unwrap();
    assert_eq!(greet(server), Ok(Frame::SimpleString("PONG".into())));
}

fn refused() {
    let redis = Redis::start_with_tls(Some("secret"));
    let misnamed = server(&redis, "127.0.0.1").with_tls(Some(&redis.ca_file())).unwrap();
    for server in [server(&redis, "localhost"), misnamed] {
        let why = greet(server).unwrap_err();
        assert!(why.contains("certificate"), "{why}");
    }
}
