use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;

use exercises::scope::Scope;

#[test]
fn part_1_one_bad_request_does_not_end_the_server() {
    let (mut served, mut results) = (Vec::new(), Vec::new());
    let mut scope = Scope::default();
    let server = catch_unwind(AssertUnwindSafe(|| {
        for client in ["Ann", "Bob", "Cy"] {
            results.push(scope.run(|_| match client {
                "Bob" => panic!("this panic is on purpose: Bob's request has found a bug"),
                _ => served.push(client),
            }));
        }
    }));
    assert!(
        server.is_ok(),
        "Of Ann, Bob and Cy, the server served {served:?}, and then it died of the panic in Bob's \
         callback.\nAll clients share one thread, so `run` has to stop a panic from unwinding \
         into the loop."
    );
    assert_eq!(results, [true, false, true], "`run` returns false for the callback that panicked.");
}

#[test]
fn part_2_ticks_run_straight_after_their_callback() {
    let (log, logged) = channel();
    Scope::default().run(|scope| {
        let (first, second) = (log.clone(), log.clone());
        scope.next_tick(move |scope| {
            first.send("tick 1").unwrap();
            scope.next_tick(move |_| first.send("tick 1's tick").unwrap());
        });
        scope.next_tick(move |_| second.send("tick 2").unwrap());
        log.send("callback").unwrap();
    });
    assert_eq!(
        logged.try_iter().collect::<Vec<_>>(),
        ["callback", "tick 1", "tick 2", "tick 1's tick"],
        "\nOn the left is what had run when `run` returned. After the callback, take ticks from \
         the front of the queue until it is empty, so that new ones run too."
    );
}

#[test]
fn part_3_ticks_survive_panics() {
    for callback_panics in [false, true] {
        let (log, logged) = channel();
        let result = catch_unwind(move || {
            Scope::default().run(|scope| {
                scope.next_tick(|_| panic!("this tick panics on purpose"));
                scope.next_tick(move |_| log.send(()).unwrap());
                assert!(!callback_panics, "this callback panics on purpose");
            })
        });
        assert!(
            logged.try_recv().is_ok(),
            "The second tick never ran. A tick may be another client's work, so it has to run even \
             if the callback or the tick before it panics. Catch each panic separately."
        );
        assert_eq!(result.ok(), Some(!callback_panics), "The result is about the callback alone.");
    }
}
