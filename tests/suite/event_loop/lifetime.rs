//! What keeps a loop alive, and what is legal when.

use std::panic::catch_unwind;
use std::time::Duration;

use tidewheel::{
    EventLoop, net, next_tick, now, on_prepare, queue_microtask, set_immediate, set_interval,
    set_timeout, spawn, stop,
};

use crate::support::{OnDrop, Record, TestLoop, ms, secs};

#[test]
fn unreferenced_handles_do_not_hold_the_loop() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    set_timeout(ms(1), record.note("overdue")).unref().unref();
    set_immediate(record.note("immediate")).unref();
    on_prepare(|_| {}).unref();
    net::create_server(|_| {}).unref().listen("127.0.0.1:0").unwrap();
    net::create_server(|_| {}).listen("127.0.0.1:0").unwrap().unref();
    net::create_server(|_| {});
    event_loop.advance(secs(1));
    event_loop.run().unwrap();
    assert_eq!(record.len(), 0);
}

#[test]
fn unref_and_reref_are_idempotent() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    set_timeout(ms(1), record.note("early")).unref();
    set_timeout(ms(2), record.note("held")).unref().unref().reref();
    set_timeout(ms(3), record.note("late")).reref().reref().unref();
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["early", "held"]);
}

#[test]
fn stop_ends_the_run_and_the_loop_can_run_again() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    set_timeout(ms(1), stop);
    set_timeout(ms(2), record.note("later"));
    event_loop.run().unwrap();
    assert_eq!(record.len(), 0);
    event_loop.run().unwrap();
    assert_eq!(record.all(), ["later"]);
}

#[test]
fn an_error_from_the_main_script_ends_the_run_at_once() {
    let record = Record::default();
    let result = tidewheel::run(|| {
        set_timeout(Duration::ZERO, record.note("timer"));
        Err(std::io::Error::other("no config"))
    });
    assert_eq!((result.unwrap_err().to_string(), record.len()), ("no config".into(), 0));
}

#[test]
fn misuse_says_what_to_do() {
    let message = |misuse: fn()| {
        let panic = catch_unwind(misuse).unwrap_err();
        panic
            .downcast_ref::<String>()
            .cloned()
            .unwrap_or_else(|| panic.downcast_ref::<&str>().unwrap().to_string())
    };
    assert!(message(|| _ = set_timeout(ms(1), || {})).contains("inside `tidewheel::run`"));
    assert!(
        message(|| _ = tidewheel::run(|| tidewheel::run(|| Ok(()))))
            .contains("already has an event loop")
    );
    assert!(message(|| EventLoop::new().unwrap().advance(ms(1))).contains("virtual_clock"));
    let nested_turn = || {
        let event_loop = EventLoop::new().unwrap();
        let _ = event_loop.enter(|| event_loop.run());
    };
    assert!(message(nested_turn).contains("already running"));

    let _first = EventLoop::new().unwrap();
    assert!(EventLoop::new().unwrap_err().to_string().contains("already has"));
}

#[test]
fn handles_of_an_earlier_loop_are_harmless() {
    let make = |record: &Record| {
        let closed = record.note("close");
        let socket = net::Socket::connecting().unref();
        socket.on_close(move |_| closed());
        (set_timeout(ms(1), record.note("timer")), set_immediate(record.note("immediate")), socket)
    };
    let (first, record) = (TestLoop::new(), Record::default());
    let (timer, immediate, socket) = make(&record);
    let use_them = || {
        timer.unref().cancel();
        immediate.unref().cancel();
        socket.on_data(|_| {});
        assert!(!socket.write("x"));
        socket.destroy();
    };
    drop(first);
    use_them();

    let second = TestLoop::new();
    make(&record);
    use_them();
    second.run().unwrap();
    assert_eq!(record.all(), ["immediate", "timer"]);
}

/// Makes, cancels and closes one of everything.
fn churn(record: &Record) {
    set_timeout(ms(1), record.note("cancelled")).cancel();
    set_immediate(record.note("cancelled")).cancel();
    on_prepare(|_| {}).cancel();
    net::create_server(|_| {}).listen("127.0.0.1:0").unwrap().close();
    net::Socket::connecting().destroy();
    set_timeout(ms(1), record.note("added"));
}

#[test]
fn every_call_is_legal_from_every_callback_and_from_drop() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    // Churns when called, and again when dropped.
    let busy = || {
        let (called, dropped) = (record.clone(), record.clone());
        let on_drop = OnDrop(move || churn(&dropped));
        move || {
            let _ = &on_drop;
            churn(&called);
        }
    };
    next_tick(busy());
    queue_microtask(busy());
    set_immediate(busy());
    set_timeout(ms(1), busy());
    let work = busy();
    set_interval(ms(1), move |timer| {
        timer.cancel();
        work();
    });
    let work = busy();
    on_prepare(move |hook| {
        hook.cancel();
        work();
    });
    let work = busy();
    spawn(async move { work() });
    let server = net::create_server(|socket| _ = socket.write("x")).listen("127.0.0.1:0").unwrap();
    let (client, on_data, on_close) = (net::connect(server.local_addr().unwrap()), busy(), busy());
    client.on_data(move |_| {
        client.destroy();
        on_data();
    });
    client.on_close(move |_| {
        server.close();
        on_close();
    });
    set_timeout(secs(9), busy()).cancel();
    event_loop.until(|| client.is_closed());
    event_loop.run().unwrap();
    assert_eq!((record.count("added"), record.count("cancelled")), (9 * 2 + 1, 0));
}

#[test]
fn dropping_the_loop_drops_callbacks_that_add_callbacks() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let inner = record.clone();
    let outer = OnDrop(move || {
        let second = OnDrop(inner.note("second dropped"));
        set_timeout(ms(1), move || drop(second));
    });
    set_timeout(ms(1), move || drop(outer));
    drop(event_loop);
    assert_eq!(record.all(), ["second dropped"]);
}

#[test]
fn a_timer_started_in_a_close_callback_on_a_silent_loop_is_on_time() {
    let (event_loop, record, start) = (TestLoop::new(), Record::default(), now());
    let (socket, fired) = (net::Socket::connecting(), record.note("fired"));
    socket.on_close(|_| _ = set_timeout(ms(5), fired));
    socket.destroy();
    event_loop.run().unwrap();
    assert_eq!((record.len(), now() - start), (1, ms(5)));
}

#[test]
#[cfg(unix)]
#[allow(unsafe_code, reason = "std cannot send a thread a signal")]
fn a_signal_that_interrupts_the_poll_does_not_end_the_loop_or_hurry_a_timer() {
    use std::sync::atomic::{AtomicUsize, Ordering};
    static SIGNALS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        SIGNALS.fetch_add(1, Ordering::Relaxed);
    }
    if !crate::support::in_own_process() {
        return;
    }
    // SAFETY: the handler only touches an atomic, and this thread outlives the sender.
    let thread = unsafe {
        libc::signal(libc::SIGUSR1, count as *const () as libc::sighandler_t);
        libc::pthread_self() as usize
    };
    let (event_loop, record, start) = (EventLoop::new().unwrap(), Record::default(), now());
    set_timeout(ms(50), record.note("fired"));
    let sender = std::thread::spawn(move || {
        for _ in 0..20 {
            unsafe { libc::pthread_kill(thread as libc::pthread_t, libc::SIGUSR1) };
            std::thread::sleep(ms(1));
        }
    });
    event_loop.run().unwrap();
    assert!(record.has("fired") && start.elapsed() >= ms(50));
    sender.join().unwrap();
    assert!(SIGNALS.load(Ordering::Relaxed) > 0);
}

#[test]
fn a_panic_while_the_loop_is_dropped_leaves_the_thread_free_for_another() {
    let event_loop = tidewheel::EventLoop::new().unwrap();
    let bomb = crate::support::OnDrop(|| panic!("in a drop"));
    tidewheel::set_immediate(move || drop(bomb));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(event_loop))).is_err());
    tidewheel::EventLoop::new().unwrap();
}
