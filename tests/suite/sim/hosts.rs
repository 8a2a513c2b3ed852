//! Programs run as they do anywhere else, and each seed varies what a real network would.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use futures::StreamExt;
use tidewheel::group::{self, Layout};
use tidewheel::sim::Sim;
use tidewheel::{
    BlockingPool, LoopThread, Promise, fs, inspect, net, now, on_prepare, process, remote,
    set_immediate, set_interval, set_timeout, sleep, spawn, spawn_blocking,
};

use super::{echo, follow, host};
use crate::support::{MIB, Record, TestLoop, ms, pattern, secs};

#[test]
fn timers_are_exact_and_all_hosts_share_one_time() {
    let (mut sim, times) = (Sim::new(0), Rc::new(RefCell::new(Vec::new())));
    for (name, delay) in [("slow", secs(3000)), ("quick", ms(7))] {
        let times = times.clone();
        host(&mut sim, name, move |_| {
            let times = times.clone();
            set_timeout(delay, move || times.borrow_mut().push(now()));
        });
        sim.run_for(ms(1)).unwrap();
    }
    sim.run().unwrap();
    assert_eq!(times.borrow()[1] - times.borrow()[0], secs(3000) - ms(8));
    assert_eq!(sim.elapsed(), secs(3000));
}

#[test]
fn bytes_arrive_whole_however_they_are_cut_and_some_come_one_at_a_time() {
    let mut pieces = BTreeSet::new();
    for seed in 0..200 {
        let mut sim = Sim::new(seed);
        sim.host("server", echo);
        let chunks = host(&mut sim, "client", |record| {
            let socket = net::connect("server:7");
            socket.write("twelve bytes");
            socket.end();
            socket.on_text(move |text| record.push(text));
        });
        sim.run_until_done("client").unwrap();
        assert_eq!(chunks.all().concat(), "twelve bytes");
        pieces.insert(chunks.len());
    }
    assert!([1, 2, 3, 12].iter().all(|count| pieces.contains(count)), "{pieces:?}");
}

#[test]
fn events_that_are_ready_together_come_in_any_order() {
    let orders = (0..30).map(|seed| {
        let mut sim = Sim::new(seed);
        let heard = host(&mut sim, "server", |record| {
            let server = net::create_server(move |socket| follow(socket, &record));
            server.listen("0.0.0.0:1").unwrap();
        });
        host(&mut sim, "client", |_| {
            for (name, delay) in [("a\n", 200), ("b\n", 300)] {
                let socket = net::connect("server:1");
                set_timeout(ms(delay), move || _ = socket.write(name));
            }
        });
        sim.run_for(ms(100)).unwrap();
        sim.stall("server", secs(1));
        sim.run_for(secs(2)).unwrap();
        heard.all().concat()
    });
    assert_eq!(BTreeSet::from_iter(orders), ["ab".into(), "ba".into()].into());
}

#[test]
fn a_reader_that_waits_holds_back_its_writer() {
    let mut sim = Sim::new(3);
    let read = host(&mut sim, "reader", |record| {
        let server = net::create_server(move |socket| {
            let record = record.clone();
            let all = sleep(secs(5)).and_then(move |()| socket.bytes_up_to(8 * MIB));
            all.then(move |all| record.push(all.unwrap() == pattern(4 * MIB)));
        });
        server.listen("0.0.0.0:1").unwrap();
    });
    let drains = host(&mut sim, "writer", |record| {
        let socket = net::connect("reader:1");
        assert!(!socket.write(pattern(4 * MIB)));
        socket.on_drain(move || (record.push("drain"), socket.end()).1);
    });
    sim.run_for(secs(5)).unwrap();
    assert_eq!(drains.len(), 0);
    sim.run_for(secs(1)).unwrap();
    assert_eq!((drains.len(), read.all()), (1, vec!["true".into()]));
}

#[test]
fn names_and_addresses_belong_to_hosts() {
    let mut sim = Sim::new(0);
    sim.host("Echo", echo);
    sim.host("192.168.1.9", || net::create_server(drop).listen("127.0.0.1:7").map(drop));
    let found = host(&mut sim, "client", |record| {
        spawn(async move {
            for name in ["echo", "client.", "localhost", "example.com"] {
                record.push(format!("{:?}", net::lookup(name).await.map_err(|it| it.kind())));
            }
            for address in ["192.168.1.9:7", "localhost:7", "10.9.9.9:7"] {
                record.push(format!(
                    "{:?}",
                    net::connect(address).closed().await.unwrap_err().kind()
                ));
            }
            record.push(net::create_server(drop).listen("echo:8").unwrap_err().kind());
        });
    });
    sim.run_until_done("client").unwrap();
    let lookups = ["Ok([10.0.0.1])", "Ok([10.0.0.3])", "Ok([127.0.0.1])", "Err(NotFound)"];
    let failures =
        ["ConnectionRefused", "ConnectionRefused", "NetworkUnreachable", "address not available"];
    assert_eq!(found.all(), [lookups, failures].concat());
    assert_eq!(sim.address("client").to_string(), "10.0.0.3");
}

#[test]
fn a_resolver_belongs_to_the_host_that_set_it() {
    let mut sim = Sim::new(0);
    let [own, other] = [("own", true), ("other", false)].map(|(name, sets)| {
        host(&mut sim, name, move |record| {
            if sets {
                net::set_resolver(|_| Ok(vec![[10, 0, 0, 2].into()]));
            }
            net::lookup("alias").then(move |found| record.push(found.is_ok()));
        })
    });
    sim.run().unwrap();
    assert_eq!([own.all(), other.all()], [["true"], ["false"]]);
}

#[test]
fn pool_jobs_finish_in_an_order_that_the_seed_picks_unless_the_pool_has_one_thread() {
    let orders = |threads| {
        BTreeSet::from_iter((0..30).map(|seed| {
            let mut sim = Sim::new(seed);
            let done = host(&mut sim, "host", move |record| {
                let pool = BlockingPool::new("test", threads);
                for name in ["a", "b"] {
                    let record = record.clone();
                    pool.spawn(move || name).then(move |name| record.push(name.unwrap()));
                }
            });
            sim.run().unwrap();
            done.all().concat()
        }))
    };
    assert_eq!((orders(2).len(), orders(1)), (2, ["ab".into()].into()));
}

#[test]
fn files_are_real_and_a_crash_loses_only_the_jobs_that_had_not_run() {
    let (folder, mut sim) = (tempfile::tempdir().unwrap(), Sim::new(0));
    let path = folder.path().join("log");
    let own_path = path.clone();
    host(&mut sim, "host", move |_| {
        fs::append(&own_path, "start ").then(Result::unwrap);
        let path = own_path.clone();
        set_timeout(secs(1), move || fs::append(path, "late ").then(Result::unwrap));
    });
    sim.run_for(secs(1)).unwrap();
    sim.restart("host");
    sim.run().unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "start start late ");
}

#[test]
fn channels_and_remotes_work_between_hosts_and_from_jobs() {
    let (mut sim, (sender, receiver)) = (Sim::new(0), async_channel::unbounded());
    let got = host(&mut sim, "receiver", move |record| {
        spawn(receiver.clone().take(6).map(move |it: u8| record.push(it)).count());
    });
    host(&mut sim, "sender", move |_| {
        for number in 0..6 {
            let (sender, remote) = (sender.clone(), remote());
            let send = move || remote.execute(move || sender.try_send(number).unwrap()).unwrap();
            set_timeout(secs(number.into()), || drop(spawn_blocking(send)));
        }
    });
    sim.run().unwrap();
    assert_eq!(got.all().concat(), "012345");
}

#[test]
fn a_host_that_is_always_busy_does_not_stop_the_clock() {
    fn spin() {
        set_immediate(spin);
    }
    let mut sim = Sim::new(0);
    host(&mut sim, "busy", |_| spin());
    host(&mut sim, "waiting", |_| _ = set_timeout(secs(10), || {}));
    sim.run_until_done("waiting").unwrap();
    assert!(sim.enter("busy", inspect::load).callbacks().check > 1000);
}

#[test]
fn a_prepare_hook_runs_before_a_host_sleeps() {
    let mut sim = Sim::new(0);
    host(&mut sim, "server", |_| {
        let owed = Rc::new(Cell::new(None::<net::Socket>));
        let to_answer = owed.clone();
        on_prepare(move |_| _ = to_answer.take().inspect(net::Socket::end));
        net::create_server(move |socket| owed.set(Some(socket))).listen("0.0.0.0:1").unwrap();
    });
    let client = host(&mut sim, "client", |record| follow(net::connect("server:1"), &record));
    sim.run_until_done("client").unwrap();
    assert_eq!(client.all(), ["end", "closed at 0"]);
}

#[test]
fn a_failed_script_or_a_panic_ends_the_run_and_names_its_host() {
    let mut sim = Sim::new(0);
    sim.host("twice", || echo().and(echo()));
    sim.host("script", || panic!("at once"));
    host(&mut sim, "callback", |_| _ = set_timeout(secs(1), || panic!("later")));
    let errors = [(); 3].map(|()| sim.run_for(secs(9)).unwrap_err());
    assert_eq!(errors[0].kind(), ErrorKind::AddrInUse);
    let starts = ["host twice: cannot listen", "host script: the main", "host callback: 1 panic"];
    for (error, start) in errors.iter().zip(starts) {
        assert!(error.to_string().starts_with(start), "{error}");
    }
    assert_eq!(sim.elapsed(), secs(1));
    sim.run().unwrap();
}

#[test]
fn a_stuck_run_lists_the_open_handles_of_each_host() {
    let mut sim = Sim::new(0);
    sim.host("server", echo);
    sim.host("idle", || Ok(()));
    host(&mut sim, "client", |_| _ = net::connect("server:7"));
    let line = format!("hosts.rs:{}:", line!() - 1);
    let error = sim.run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    let parts = ["nothing more can happen", "server: open handles: 2", "idle: not running", &line];
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");

    sim.enter("client", || set_interval(secs(1), |_| {}));
    sim.set_time_limit(secs(60));
    let error = sim.run_until(|| false).unwrap_err().to_string();
    assert!(error.contains("not finished in 60s") && error.contains("every 1s"), "{error}");
}

#[test]
fn what_is_not_simulated_fails_and_says_so() {
    let (mut sim, folder) = (Sim::new(0), tempfile::tempdir().unwrap());
    let (path, marker) = (folder.path().join("socket"), folder.path().join("marker"));
    let errors = host(&mut sim, "host", move |record| {
        let record_error =
            move |error: io::Error| record.push(format!("{:?} {error}", error.kind()));
        let (server, local) = (net::create_server(drop), "127.0.0.1:0");
        let real_udp = || std::net::UdpSocket::bind(local).unwrap();
        let source = mio::net::UdpSocket::from_std(real_udp());
        let at_once = [
            server.listen_std(std::net::TcpListener::bind(local).unwrap()).err(),
            net::UdpSocket::from_std(real_udp()).err(),
            tidewheel::watch(source, mio::Interest::READABLE, |_, _, _| {}).err(),
            group::listen(local, Layout::Workers(2), |_| Ok(net::create_server(drop))).err(),
            LoopThread::spawn().err(),
            #[cfg(unix)]
            process::spawn(std::process::Command::new("touch").arg(&marker)).err(),
            #[cfg(unix)]
            server.listen(&path).err(),
        ];
        at_once.into_iter().for_each(|error| record_error(error.unwrap()));
        let later = [
            process::stdin().bytes(),
            #[cfg(unix)]
            net::connect(&path).bytes(),
        ];
        Promise::all(later)
            .then(move |all| all.into_iter().for_each(|it| record_error(it.unwrap_err())));
    });
    sim.run().unwrap();
    assert_eq!(errors.len(), if cfg!(unix) { 9 } else { 6 });
    for error in errors.all() {
        assert!(error.starts_with("Unsupported") && error.contains("simulated host"), "{error}");
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_job_from_a_real_thread_fails_the_run() {
    let mut sim = Sim::new(0);
    host(&mut sim, "host", |_| {
        let remote = remote();
        std::thread::spawn(move || remote.execute(|| {})).join().unwrap().unwrap();
    });
    assert_eq!(sim.run().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_threads_own_loop_is_left_as_it_was() {
    let (outer, record) = (TestLoop::new(), Record::default());
    set_timeout(secs(1), record.note("outer"));
    let mut sim = Sim::new(0);
    sim.host("server", echo);
    sim.run_for(secs(5)).unwrap();
    drop(sim);
    assert_eq!((record.len(), inspect::handles().len()), (0, 1));
    outer.run().unwrap();
    assert!(record.has("outer"));
}

#[test]
#[should_panic = r#"there is no simulated host called "sever", only ["server"]"#]
fn a_wrong_name_is_refused() {
    let mut sim = Sim::new(0);
    sim.host("server", echo);
    sim.crash("sever");
}
