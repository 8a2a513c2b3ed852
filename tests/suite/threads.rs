use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use tidewheel::{
    BlockingPool, LoopThread, Promise, net, remote, remote_promise, set_timeout, spawn_blocking,
};

use crate::support::{Peer, Slot, TestLoop, logged, ms, secs};

#[test]
fn many_senders_lose_and_reorder_nothing() {
    const SENDERS: usize = 8;
    const JOBS: usize = 50_000;
    thread_local!(static NEXT: RefCell<[usize; SENDERS]> = const { RefCell::new([0; SENDERS]) });
    tidewheel::run(|| {
        for sender in 0..SENDERS {
            let remote = remote();
            thread::spawn(move || {
                for job in 0..JOBS {
                    let check = move |next: &mut [usize; SENDERS]| {
                        assert_eq!(std::mem::replace(&mut next[sender], job + 1), job)
                    };
                    remote.execute(move || NEXT.with_borrow_mut(check)).unwrap();
                }
            });
        }
        Ok(())
    })
    .unwrap();
    assert_eq!(NEXT.take(), [JOBS; SENDERS]);
}

#[test]
fn a_job_that_races_the_loops_end_is_run_or_refused() {
    for _ in 0..200 {
        let (ran, mut sender) = (Arc::new(AtomicUsize::new(0)), None);
        tidewheel::run(|| {
            let (remote, ran) = (remote().unref(), Arc::clone(&ran));
            let send = move |_: &usize| {
                let ran = Arc::clone(&ran);
                remote.execute(move || _ = ran.fetch_add(1, Ordering::Relaxed)).is_ok()
            };
            sender = Some(thread::spawn(move || (0..1000).take_while(send).count()));
            thread::yield_now();
            Ok(())
        })
        .unwrap();
        assert_eq!(sender.unwrap().join().unwrap(), ran.load(Ordering::Relaxed));
    }
}

#[test]
fn a_flood_of_jobs_cannot_starve_io() {
    let (event_loop, done) = (TestLoop::new(), Arc::new(AtomicUsize::new(0)));
    let (server, remote) = (
        net::create_server(|socket| _ = socket.write("hi")).listen("127.0.0.1:0").unwrap(),
        event_loop.remote(),
    );
    for _ in 0..1000 {
        let done = Arc::clone(&done);
        remote
            .execute(move || (thread::sleep(ms(1)), done.fetch_add(1, Ordering::Relaxed)).0)
            .unwrap();
    }
    assert_eq!(Peer::connect(&event_loop, server.local_addr()).take(2), b"hi");
    assert!((1..1000).contains(&done.load(Ordering::Relaxed)));
}

#[test]
fn each_clone_of_a_remote_holds_the_loop_until_dropped_or_unreferenced() {
    let event_loop = TestLoop::new();
    let (first, second) = (event_loop.remote(), event_loop.remote().clone());
    first.unref();
    first.unref();
    assert!(event_loop.step());
    drop(second);
    event_loop.finish();
    first.reref();
    assert!(event_loop.step());
    drop(event_loop);
    assert!(
        first.execute(|| {}).is_err()
            && first.execute_later(ms(1), || {}).is_err()
            && first.execute_at(SystemTime::now(), || {}).is_err()
    );
}

#[test]
fn delayed_jobs_run_on_time_or_are_cancelled() {
    let (event_loop, (sender, ran), start) = (TestLoop::new(), mpsc::channel(), tidewheel::now());
    let (remote, report) = (event_loop.remote().unref(), |name| {
        let sender = sender.clone();
        move || sender.send(name).unwrap()
    });
    remote.execute_at(SystemTime::now() + secs(10), report("date")).unwrap();
    let fired = remote.execute_later(secs(20), report("later")).unwrap();
    let cancelled = remote.execute_later(secs(1000), report("cancelled")).unwrap();
    assert!(thread::spawn(move || cancelled.cancel() && !cancelled.cancel()).join().unwrap());
    event_loop.run().unwrap();
    assert_eq!(
        (ran.try_iter().collect::<Vec<_>>(), tidewheel::now() - start),
        (vec!["date", "later"], secs(20))
    );
    assert!(!fired.cancel());
}

#[test]
fn join_waits_for_pending_work_and_reports_panics() {
    let (machine, (sender, ran), start) =
        (LoopThread::spawn().unwrap(), mpsc::channel(), Instant::now());
    machine.remote().execute(|| panic!("contained")).unwrap();
    machine
        .remote()
        .execute_later(ms(20), move || sender.send(thread::current().id()).unwrap())
        .unwrap();
    assert!(machine.join().unwrap_err().to_string().contains("contained"));
    assert!(ran.try_recv().unwrap() != thread::current().id() && start.elapsed() >= ms(20));
}

#[test]
fn stop_runs_what_was_sent_and_refuses_the_rest() {
    let (machine, ran) = (LoopThread::spawn().unwrap(), Arc::new(AtomicBool::new(false)));
    let (remote, flag) = (machine.remote(), Arc::clone(&ran));
    remote.execute(|| _ = set_timeout(secs(3600), || {})).unwrap();
    remote.execute(move || flag.store(true, Ordering::Relaxed)).unwrap();
    machine.stop();
    assert!(remote.execute(|| {}).is_err());
    machine.join().unwrap();
    assert!(ran.load(Ordering::Relaxed));
}

#[test]
fn a_thread_resolves_or_abandons_a_promise() {
    let event_loop = TestLoop::new();
    let ((kept, resolver), (broken, dropped)) = (remote_promise(), remote_promise::<()>());
    thread::spawn(move || (resolver.resolve(42), drop(dropped)));
    assert_eq!(event_loop.block_on(kept).unwrap(), 42);
    assert!(event_loop.block_on(broken).unwrap_err().to_string().contains("abandoned"));
    event_loop.finish();
}

#[test]
fn a_blocking_job_gives_its_value_or_its_panic_and_runs_even_if_unobserved() {
    let (event_loop, (sender, ran)) = (TestLoop::new(), mpsc::channel());
    assert_eq!(event_loop.block_on(spawn_blocking(|| 6 * 7)).unwrap().unwrap(), 42);
    let panicked = event_loop.block_on(spawn_blocking(|| panic!("in the pool"))).unwrap();
    assert!(panicked.unwrap_err().to_string().contains("in the pool"));
    spawn_blocking(move || (thread::sleep(ms(10)), sender.send(())));
    event_loop.run().unwrap();
    assert_eq!((ran.try_recv(), logged("panicked")), (Ok(()), 0));
}

#[test]
fn a_pool_starts_lazily_keeps_its_bound_and_retires_idle_threads() {
    let (event_loop, pool, gate) =
        (TestLoop::new(), BlockingPool::new("test", 4), Arc::new(Barrier::new(5)));
    assert_eq!(pool.set_idle_timeout(ms(20)).threads(), 0);
    let at_the_gate = |number| {
        let gate = Arc::clone(&gate);
        pool.spawn(move || (gate.wait(), number).1).map(Result::unwrap)
    };
    let results = Slot::of(Promise::all((0..8).map(at_the_gate)));
    event_loop.until(|| pool.queued() == 4);
    assert_eq!(pool.threads(), 4);
    gate.wait();
    gate.wait();
    event_loop.until(|| results.is_filled() && pool.threads() == 0);
    assert_eq!(results.take(), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(event_loop.wait(pool.spawn(|| "again")).unwrap(), "again");
}

#[test]
fn jobs_of_several_kinds_keep_their_order_through_bursts_panics_and_turns() {
    let event_loop = TestLoop::with(tidewheel::OnPanic::Contain);
    let (remote, (note, noted)) = (event_loop.remote(), std::sync::mpsc::channel());
    for n in 0..20_000 {
        let note = note.clone();
        match n % 5000 {
            7 => remote.execute(move || note.send(n).unwrap()),
            _ => remote.execute(move || assert!(note.send(n).is_ok() && n != 100)),
        }
        .unwrap();
    }
    drop(remote);
    assert!(event_loop.run().unwrap_err().to_string().starts_with("1 panic"));
    assert!(noted.try_iter().eq(0..20_000));
}

#[test]
fn jobs_that_block_never_starve_the_quick_ones_behind_them() {
    for idle_micros in [0, 100, 300, 50_000] {
        let (event_loop, pool) = (TestLoop::new(), BlockingPool::new("mixed", 6));
        pool.set_idle_timeout(Duration::from_micros(idle_micros));
        for quick_per_blocked in [1, 60, 240].repeat(5) {
            let gate = Arc::new(Barrier::new(6));
            let (mut blocked, mut quick) = (vec![], vec![]);
            for gate in std::iter::repeat_n(Arc::clone(&gate), 5) {
                blocked.push(pool.spawn(move || _ = gate.wait()));
                quick.extend((0..quick_per_blocked).map(|_| pool.spawn(|| ())));
            }
            assert!(event_loop.wait(Promise::all(quick)).iter().all(Result::is_ok));
            gate.wait();
            assert!(event_loop.wait(Promise::all(blocked)).iter().all(Result::is_ok));
        }
    }
}
