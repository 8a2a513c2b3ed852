use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc;
use std::time::Duration;

use tidewheel::group::{self, Layout};
use tidewheel::{Promise, http, inspect, net, pipeline, set_interval, set_timeout};

use crate::http::GET;
use crate::support::{PATIENCE, Peer, TestLoop, logged, ms, secs};

/// Each loop counts for itself, in a plain variable.
fn counting_server(worker: usize) -> io::Result<http::Server> {
    let mut count = 0;
    Ok(http::create_server(move |_, res| {
        count += 1;
        res.end(format!("{worker} {count}"));
    }))
}

fn requests_per_worker(layout: Layout, connections: usize) -> Vec<usize> {
    let event_loop = TestLoop::new();
    let group = group::listen("127.0.0.1:0", layout, counting_server).unwrap();
    let mut counts = BTreeMap::new();
    for _ in 0..connections {
        let reply = Peer::connect(&event_loop, Some(group.local_addr())).get("/");
        let (worker, count) = reply.text().split_once(' ').unwrap();
        counts.insert(worker.to_owned(), count.parse().unwrap());
    }
    assert_eq!(event_loop.wait(group.close()).unwrap().cut, 0);
    assert_eq!(event_loop.wait(group.close()).unwrap().cut, 0);
    event_loop.finish();
    counts.into_values().collect()
}

#[test]
fn connections_are_spread_evenly() {
    assert_eq!(requests_per_worker(Layout::Single, 5), [5]);
    assert_eq!(requests_per_worker(Layout::Workers(3), 30), [10, 10, 10]);
    if cfg!(target_os = "linux") {
        let counts = requests_per_worker(Layout::SharedPort(2), 300);
        assert!(
            counts.iter().sum::<usize>() == 300
                && counts.iter().all(|count| (75..225).contains(count)),
            "{counts:?}"
        );
    }
}

#[test]
fn it_serves_pipelines_and_goes_on_if_a_worker_stops() {
    let event_loop = TestLoop::new();
    let (report, stopped) = mpsc::channel();
    let group = group::listen("127.0.0.1:0", Layout::Workers(2), move |worker| {
        if worker == 0 {
            let report = report.clone();
            let on_loop_end = crate::support::OnDrop(move || _ = report.send(()));
            set_timeout(secs(3600), move || drop(on_loop_end));
            tidewheel::stop();
        }
        Ok(pipeline::create_server(crate::pipelines::shouting))
    });
    let address = group.unwrap().local_addr();
    stopped.recv_timeout(PATIENCE).unwrap();
    (0..4).for_each(|_| {
        assert_eq!(Peer::connect(&event_loop, Some(address)).send("a\n").take(2), b"A\n")
    });
}

#[test]
fn a_failure_to_start_is_reported_and_leaves_nothing_running() {
    let event_loop = TestLoop::new();
    let start = |layout, build: fn(usize) -> io::Result<net::Server>| {
        group::listen("127.0.0.1:0", layout, build).unwrap_err().to_string()
    };
    let second_fails = |worker| {
        if worker == 1 {
            Err(io::Error::other("no database"))
        } else {
            Ok(net::create_server(|_| {}))
        }
    };
    assert_eq!(start(Layout::Workers(3), second_fails), "worker 1 failed to start: no database");
    assert!(start(Layout::Workers(1), |_| panic!("a bug")).contains("a bug"));
    assert!(start(Layout::Workers(0), second_fails).contains("at least one"));
    event_loop.finish();

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let error = group::listen(taken.local_addr().unwrap(), Layout::Workers(1), counting_server)
        .unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::AddrInUse);
}

#[test]
fn it_closes_as_a_whole() {
    for (answers, limit, expected_cut) in [(true, secs(30), 0), (false, ms(20), 2)] {
        let (event_loop, (report, arrivals)) = (TestLoop::new(), mpsc::channel());
        let group = group::listen("127.0.0.1:0", Layout::Workers(2), move |_| {
            let report = report.clone();
            if !answers {
                set_interval(secs(1), |_| {}); // Only the deadline can end this worker.
            }
            Ok(http::create_server(move |req, res| {
                report.send(()).unwrap();
                req.on_end(move || res.end("finished"));
            }))
        });
        let group = group.unwrap();
        let mut clients = [(); 2].map(|()| Peer::connect(&event_loop, Some(group.local_addr())));
        for client in &mut clients {
            client.send(GET.replace("\r\n\r\n", "\r\nContent-Length: 1\r\n\r\n"));
            event_loop.until(|| arrivals.try_recv().is_ok());
        }
        let closed = group.close_within(limit);
        for mut client in clients {
            if answers {
                assert_eq!(client.send("x").reply().text(), "finished");
            }
            client.expect_close();
        }
        assert_eq!(event_loop.wait(closed).unwrap().cut, expected_cut);
        event_loop.finish();
    }
}

#[test]
fn a_second_close_brings_the_deadline_forward_and_waits_too() {
    let (event_loop, (report, arrivals)) = (TestLoop::new(), mpsc::channel());
    let group = group::listen("127.0.0.1:0", Layout::Workers(1), move |_| {
        let report = report.clone();
        Ok(net::create_server(move |_| report.send(()).unwrap()))
    });
    let group = group.unwrap();
    let _stubborn = Peer::connect(&event_loop, Some(group.local_addr()));
    event_loop.until(|| arrivals.try_recv().is_ok());
    let (first, second) = (group.close_within(secs(3600)), group.close_within(ms(0)));
    assert_eq!(event_loop.wait(second).unwrap().cut, 1);
    assert_eq!(event_loop.wait(first).unwrap().cut, 1);
    event_loop.finish();
}

#[test]
fn an_unreferenced_group_does_not_hold_the_loop() {
    for layout in [Layout::Single, Layout::Workers(1)] {
        let event_loop = TestLoop::new();
        let group = group::listen("127.0.0.1:0", layout, counting_server).unwrap();
        group.unref();
        assert!(!event_loop.step());
        group.reref();
        assert!(event_loop.step());
    }
}

#[test]
fn a_servers_own_close_may_list_the_handles() {
    #[derive(Clone, Copy)]
    struct Curious(net::Server);

    impl group::Serve for Curious {
        fn net(&self) -> net::Server {
            self.0
        }

        fn close_within(&self, limit: Duration) -> Promise<net::CloseReport> {
            log::info!("{}", inspect::handles());
            self.0.close_within(limit)
        }
    }

    let event_loop = TestLoop::new();
    let build = |_| Ok(Curious(net::create_server(|_| {})));
    let group = group::listen("127.0.0.1:0", Layout::Single, build).unwrap();
    assert_eq!(event_loop.wait(group.close()).unwrap().cut, 0);
    assert_eq!(logged("0 workers"), 1);
}

#[test]
fn a_workers_cap_holds() {
    let event_loop = TestLoop::new();
    let group = group::listen("127.0.0.1:0", Layout::Workers(2), |_| {
        Ok(net::create_server(|socket| drop(socket.pipe(socket))).set_max_connections(1))
    });
    let address = Some(group.unwrap().local_addr());
    let [mut first, mut second, mut third] = [(); 3].map(|()| Peer::connect(&event_loop, address));
    assert_eq!((first.send("a").take(1), second.send("b").take(1)), (b"a".into(), b"b".into()));
    third.send("c");
    for _ in 0..20 {
        second.send("b").take(1);
        third.expect_silence();
    }
    drop(first);
    assert_eq!(third.take(1), b"c");
}

#[test]
#[cfg(target_os = "linux")]
fn a_second_group_joins_a_shared_port_only_if_it_asks_to() {
    let (event_loop, layout) = (TestLoop::new(), Layout::SharedPort(1));
    let first = group::listen("127.0.0.1:0", layout, counting_server).unwrap();
    let refused = group::listen(first.local_addr(), layout, counting_server);
    assert_eq!(refused.unwrap_err().kind(), io::ErrorKind::AddrInUse);
    let second = group::listen_alongside(first.local_addr(), layout, counting_server).unwrap();
    let address = Some(first.local_addr());
    event_loop.wait(first.close()).unwrap();
    assert_eq!(Peer::connect(&event_loop, address).get("/").text(), "0 1");
    event_loop.wait(second.close()).unwrap();
}

#[test]
fn a_close_answers_the_clients_that_wait_to_be_accepted() {
    let shared = cfg!(target_os = "linux").then_some(Layout::SharedPort(2));
    for layout in [Layout::Single, Layout::Workers(2)].into_iter().chain(shared) {
        let event_loop = TestLoop::new();
        let group = group::listen("127.0.0.1:0", layout, |worker| {
            // At its cap, a server leaves the rest in the accept queue.
            Ok(counting_server(worker)?.set_max_connections(1))
        });
        let group = group.unwrap();
        let ask = |_| {
            let client = Peer::connect(&event_loop, Some(group.local_addr()));
            assert_eq!(client.try_send(GET.as_bytes()), GET.len());
            client
        };
        let clients: Vec<_> = (0..100).map(ask).collect();
        let report = group.close();
        clients.into_iter().for_each(|mut client| assert_eq!(client.reply().status, 200));
        assert_eq!(event_loop.wait(report).unwrap().cut, 0, "{layout:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_shared_port_looks_its_name_up_once() {
    let (event_loop, (asked, questions)) = (TestLoop::new(), mpsc::channel());
    net::set_resolver(move |host| {
        asked.send(host.to_owned()).unwrap();
        Ok(vec!["127.0.0.1".parse().unwrap()])
    });
    let group = group::listen("here.test:0", Layout::SharedPort(2), counting_server).unwrap();
    assert_eq!(questions.try_iter().collect::<Vec<_>>(), ["here.test"]);
    event_loop.wait(group.close()).unwrap();
}

#[test]
fn a_late_close_gets_the_real_report() {
    let event_loop = TestLoop::new();
    let echo = |_| Ok(net::create_server(|socket| drop(socket.pipe(socket))));
    let group = group::listen("127.0.0.1:0", Layout::Workers(1), echo).unwrap();
    let mut client = Peer::connect(&event_loop, Some(group.local_addr()));
    client.send("a").take(1);
    for _ in 0..3 {
        assert_eq!(event_loop.wait(group.close_within(ms(1))).unwrap().cut, 1);
    }
}
