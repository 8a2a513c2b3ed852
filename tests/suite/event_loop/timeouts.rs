//! Giving up on a wait, and how the virtual clock treats work that takes real time.

use std::io::{self, ErrorKind};
use std::sync::mpsc;

use tidewheel::{
    BlockingPool, fs, net, now, sleep, spawn, spawn_blocking, spawn_cancellable, timeout,
};

use crate::support::{OnDrop, Peer, Record, Slot, TestLoop, logged, ms, secs};

#[test]
fn a_future_is_dropped_at_its_limit_which_counts_from_the_call() {
    let (event_loop, record, start) = (TestLoop::new(), Record::default(), now());
    let held = OnDrop(record.note("dropped"));
    let limited = timeout(secs(3), async move { (sleep(secs(100)).await, drop(held)) });
    let outcome =
        event_loop.block_on(async { (sleep(secs(1)).await, limited.await, record.len()) });
    let ((), outcome, dropped) = outcome.unwrap();
    assert_eq!((outcome.unwrap_err().kind(), dropped), (ErrorKind::TimedOut, 1));

    assert_eq!(event_loop.block_on(timeout(secs(0), async { 7 })).unwrap().unwrap(), 7);
    event_loop.block_on(timeout(secs(100), sleep(secs(1)))).unwrap().unwrap();
    event_loop.run().unwrap();
    assert_eq!(now() - start, secs(4));
}

#[test]
fn timing_out_cancels_a_cancellable_task_and_leaves_a_plain_one_to_finish() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let work = |name| {
        sleep(secs(5)).map({
            let note = record.note(name);
            move |()| note()
        })
    };
    spawn(work("plain")).timeout(secs(1)).then(drop);
    spawn_cancellable(work("by the method")).0.timeout(secs(1)).then(drop);
    spawn(timeout(secs(1), spawn_cancellable(work("by the function")).0)).then(drop);
    drop(spawn_cancellable(work("merely dropped")));
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["plain", "merely dropped"]);
}

#[test]
fn timing_out_tears_a_pipe_down() {
    for as_a_future in [false, true] {
        let (event_loop, folder, outcome) =
            (TestLoop::new(), tempfile::tempdir().unwrap(), Slot::new());
        let (path, fill) = (folder.path().join("upload"), std::rc::Rc::new(outcome.filler()));
        let file = fs::write_stream(&path);
        let server = net::create_server(move |socket| {
            let (pipe, fill) = (socket.pipe(file), fill.clone());
            let limited =
                if as_a_future { spawn(timeout(ms(300), pipe)) } else { pipe.timeout(ms(300)) };
            limited.then(move |result| fill(result));
        });
        let mut peer =
            Peer::connect(&event_loop, server.listen("127.0.0.1:0").unwrap().local_addr());
        peer.send("early");
        event_loop.until(|| std::fs::read(&path).is_ok_and(|bytes| bytes == b"early"));
        event_loop.pass(ms(300));
        assert_eq!(outcome.take().unwrap_err().kind(), ErrorKind::TimedOut);
        peer.expect_close();
        assert!(file.is_closed() && logged("") == 0);
    }
}

#[test]
#[cfg(unix)]
fn timing_out_kills_a_child_whose_output_was_wanted() {
    let event_loop = TestLoop::new();
    let output = tidewheel::process::output(std::process::Command::new("sleep").arg("1000"));
    assert_eq!(
        event_loop.block_on(output.timeout(secs(1))).unwrap().unwrap_err().kind(),
        ErrorKind::TimedOut
    );
    event_loop.finish();
    assert_eq!(logged(""), 0);
}

#[test]
fn timing_out_skips_a_cancellable_job_that_has_not_started() {
    let (event_loop, pool) =
        (TestLoop::new(), BlockingPool::new("one", 1).without_holding_the_clock());
    let ((release, blocked), (note, ran)) = (mpsc::channel::<()>(), mpsc::channel());
    pool.spawn(move || _ = blocked.recv());
    let (job, _) = pool.try_spawn_cancellable(move || note.send(()).map_err(io::Error::other));
    assert!(event_loop.block_on(job.timeout(secs(1))).unwrap().is_err());
    drop(release);
    assert_eq!(ran.recv(), Err(mpsc::RecvError));
    event_loop.finish();
    assert_eq!(logged(""), 0);
}

#[test]
fn the_virtual_clock_waits_for_pool_jobs_and_look_ups() {
    let (event_loop, start) = (TestLoop::new(), now());
    net::set_resolver(|_| (std::thread::sleep(ms(2)), Ok(vec![[127, 0, 0, 1].into()])).1);
    let server = net::create_server(|socket| socket.end()).unref().listen("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for _ in 0..20 {
        let work = async {
            fs::read("Cargo.toml").await?;
            fs::read_stream("Cargo.lock").bytes_up_to(usize::MAX).await?;
            spawn_blocking(|| std::thread::sleep(ms(2))).await?;
            net::connect(("slow.test", port)).bytes_up_to(0).await
        };
        event_loop.block_on(timeout(ms(1), work)).unwrap().unwrap().unwrap();
    }
    assert_eq!(now(), start);
}

#[test]
fn the_virtual_clock_goes_on_without_a_job_that_is_stuck() {
    let (event_loop, (_release, blocked)) = (TestLoop::new(), mpsc::channel::<()>());
    let stuck = spawn_blocking(move || _ = blocked.recv()).timeout(secs(3600));
    assert_eq!(event_loop.block_on(stuck).unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
}
