use std::rc::Rc;

use tidewheel::{
    ContextKey, OnPanic, fs, net, next_tick, on_check, promise, queue_microtask, set_immediate,
    set_interval, set_timeout, sleep, spawn, spawn_blocking,
};

use crate::support::allocator::growth_from_now;
use crate::support::{KIB, Peer, Record, TestLoop, ms};

static ID: ContextKey<u32> = ContextKey::new();
static OTHER: ContextKey<u32> = ContextKey::new();

/// A callback that records `name` with the value that it sees.
fn probe(record: &Record, name: &'static str) -> impl Fn() + Clone + use<> {
    let record = record.clone();
    move || record.push(format!("{name} {:?}", ID.get()))
}

#[test]
fn a_value_follows_every_kind_of_callback() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let names = [
        "check",
        "file",
        "immediate",
        "interval",
        "map",
        "microtask",
        "pool",
        "task",
        "then",
        "tick",
        "timeout",
    ];
    let mut resolvers = Vec::new();
    for id in [1, 2] {
        let [check, file, immediate, interval, map, microtask, pool, task, then, tick, timeout] =
            names.map(|name| probe(&record, name));
        let (later, resolver) = promise();
        resolvers.push(resolver);
        ID.scope(id, || {
            on_check(move |hook| (check(), hook.cancel()).0);
            fs::metadata(".").then(move |_| file());
            set_immediate(|| _ = set_immediate(immediate));
            set_interval(ms(1), move |timer| (interval(), timer.cancel()).0);
            sleep(ms(1)).map(move |()| map()).then(drop);
            queue_microtask(microtask);
            spawn_blocking(|| assert_eq!(ID.get(), None))
                .then(move |result| (pool(), result.unwrap()).0);
            spawn(async move { (sleep(ms(1)).await, spawn(async move { task() }).await) });
            later.then(move |()| then());
            next_tick(tick);
            set_timeout(ms(1), timeout);
        });
    }
    ID.scope(9, || resolvers.into_iter().for_each(|resolver| resolver.resolve(())));
    event_loop.run().unwrap();
    let mut seen = record.all();
    seen.sort();
    assert_eq!(seen, names.map(|name| [1, 2].map(|id| format!("{name} Some({id})"))).concat());
}

#[test]
fn each_listener_of_a_socket_sees_its_own_values_and_so_do_its_ticks() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let [accepted, own, tick] = ["accepted", "own", "tick"].map(|name| probe(&record, name));
    let on_connection = move |socket: net::Socket| {
        let (own, tick) = (own.clone(), tick.clone());
        accepted();
        ID.scope(2, || socket.on_data(move |_| (own(), next_tick(tick.clone())).0));
        socket.on_data(move |_| _ = socket.write(format!("{}", ID.get().unwrap())));
    };
    let server = ID.scope(1, || net::create_server(on_connection)).listen("127.0.0.1:0").unwrap();
    assert_eq!(Peer::connect(&event_loop, server.local_addr()).send("x").take(1), b"1");
    assert_eq!(record.all(), ["accepted Some(1)", "own Some(2)", "tick Some(2)"]);
}

#[test]
fn a_value_never_leaks_into_a_callback_that_was_registered_without_it() {
    let (event_loop, record) = (TestLoop::with(OnPanic::Contain), Record::default());
    next_tick(probe(&record, "tick"));
    ID.scope(1, || set_immediate(|| ID.scope(2, || panic!("inside a scope"))));
    set_immediate(probe(&record, "immediate"));
    let task = probe(&record, "task");
    spawn(async move { (sleep(ms(1)).await, task()) });
    assert!(ID.scope(3, || event_loop.run()).is_err());
    assert_eq!(
        (record.all().join(", "), ID.get()),
        ("tick None, immediate None, task None".into(), None)
    );
}

#[test]
fn scopes_nest_and_keys_are_independent() {
    let both = || (ID.get(), OTHER.get());
    let seen = ID.scope(1, || [OTHER.scope(2, || ID.scope(3, both)), OTHER.scope(4, both), both()]);
    assert_eq!(seen, [(Some(3), Some(2)), (Some(1), Some(4)), (Some(1), None)]);

    let after_a_wait =
        |id| ID.scope_async(id, async move { (sleep(ms(id.into())).await, ID.get()).1 });
    let joined = async { (futures::join!(after_a_wait(2), after_a_wait(1)), ID.get()) };
    assert_eq!(TestLoop::new().block_on(joined).unwrap(), ((Some(2), Some(1)), None));
}

#[test]
fn a_chain_of_scopes_does_not_grow_and_its_values_are_dropped() {
    static HELD: ContextKey<Rc<()>> = ContextKey::new();
    fn again(left: u32, value: Rc<()>) {
        assert!(Rc::strong_count(&value) <= 3);
        if left > 0 {
            HELD.scope(value, || set_immediate(move || again(left - 1, HELD.get().unwrap())));
        }
    }
    let (event_loop, value, growth) = (TestLoop::new(), Rc::new(()), growth_from_now());
    again(10_000, Rc::clone(&value));
    event_loop.run().unwrap();
    assert!(Rc::strong_count(&value) == 1 && growth() < 16 * KIB, "{}", growth());
}
