//! What the tests share: a loop to drive, a record of events, and real peers on loopback.
#![cfg_attr(not(feature = "fetch"), expect(dead_code, reason = "only the client's tests accept"))]

pub mod allocator;
mod example;
mod logs;
mod peer;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use example::{Example, example_command};
pub use logs::logged;
pub use peer::Peer;
use proptest::test_runner::{Config, RngSeed};
use tidewheel::{EventLoop, OnPanic, Promise};

/// How long a test waits for something that should take no time. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(15);
pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Bytes whose period is a prime, so that a lost or repeated buffer shows.
pub fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() }
}

/// A loop whose clock moves only when the test says so, or calls `run`.
pub struct TestLoop(EventLoop);

impl TestLoop {
    /// A failed assertion in a callback fails the test at once.
    pub fn new() -> Self {
        Self::with(OnPanic::Unwind)
    }

    pub fn with(on_panic: OnPanic) -> Self {
        logs::start();
        Self(EventLoop::builder().virtual_clock().on_panic(on_panic).build().unwrap())
    }

    pub fn step(&self) -> bool {
        self.0.turn(Some(Duration::ZERO)).unwrap()
    }

    /// Enough turns for whatever is under way to finish, for a test that expects nothing to happen.
    pub fn settle(&self) {
        for _ in 0..20 {
            self.step();
        }
    }

    #[track_caller]
    pub fn until(&self, mut done: impl FnMut() -> bool) {
        let started = Instant::now();
        while !done() {
            assert!(started.elapsed() < PATIENCE, "it did not happen");
            self.step();
            std::thread::yield_now();
        }
    }

    #[track_caller]
    pub fn wait<T: 'static>(&self, promise: Promise<T>) -> T {
        let outcome = Slot::of(promise);
        self.until(|| outcome.is_filled());
        outcome.take()
    }

    pub fn pass(&self, time: Duration) {
        self.settle();
        self.0.advance(time);
        self.settle();
    }

    /// Fails unless the loop runs out of work by itself, without the clock's moving.
    #[track_caller]
    pub fn finish(&self) {
        self.until(|| !self.step());
    }
}

impl std::ops::Deref for TestLoop {
    type Target = EventLoop;

    fn deref(&self) -> &EventLoop {
        &self.0
    }
}

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Record(Rc<RefCell<Vec<String>>>);

impl Record {
    pub fn push(&self, event: impl ToString) {
        self.0.borrow_mut().push(event.to_string());
    }

    /// A callback that records `event`.
    pub fn note<E: ToString>(&self, event: E) -> impl Fn() + use<E> {
        let record = self.clone();
        move || record.push(event.to_string())
    }

    pub fn all(&self) -> Vec<String> {
        self.0.borrow().clone()
    }

    pub fn count(&self, event: &str) -> usize {
        self.0.borrow().iter().filter(|recorded| *recorded == event).count()
    }

    pub fn has(&self, event: &str) -> bool {
        self.count(event) > 0
    }

    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }
}

/// Carries a value out of a callback.
pub struct Slot<T>(Rc<RefCell<Option<T>>>);

impl<T: 'static> Slot<T> {
    pub fn new() -> Self {
        Self(Rc::default())
    }

    pub fn of(promise: Promise<T>) -> Self {
        let slot = Self::new();
        promise.then(slot.filler());
        slot
    }

    pub fn filler(&self) -> impl Fn(T) + use<T> {
        let slot = Rc::clone(&self.0);
        move |value| drop(slot.replace(Some(value)))
    }

    pub fn is_filled(&self) -> bool {
        self.0.borrow().is_some()
    }

    #[track_caller]
    pub fn take(&self) -> T {
        self.0.take().expect("the callback has not run")
    }
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// For a test that changes its whole process. Runs the current test again in a new one and
/// returns false; there, it returns true.
pub fn in_own_process() -> bool {
    const MARK: &str = "TIDEWHEEL_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", &test]).env(MARK, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{}: {printed}", output.status);
    false
}
