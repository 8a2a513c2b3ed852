use tidewheel::Emitter;

use crate::support::{Record, Slot};

fn recorder(record: &Record, name: &'static str) -> impl Fn(&u32) + use<> {
    let record = record.clone();
    move |event| record.push(format!("{name}{event}"))
}

#[test]
fn listeners_run_in_order_until_removed() {
    let (emitter, record) = (Emitter::new(), Record::default());
    let first = emitter.on(recorder(&record, "a"));
    emitter.once(recorder(&record, "once"));
    emitter.on(recorder(&record, "b"));
    emitter.emit(1);
    assert!(emitter.off(first) && !emitter.off(first));
    emitter.emit(2);
    assert_eq!(record.all(), ["a1", "once1", "b1", "b2"]);
    assert_eq!(emitter.listener_count(), 1);
}

#[test]
fn a_listener_may_add_remove_and_emit() {
    let (emitter, record, doomed) = (Emitter::new(), Record::default(), Slot::new());
    let (inner, newcomer, doom) = (emitter.clone(), recorder(&record, "new"), doomed.filler());
    emitter.once(move |_| {
        inner.on(newcomer);
        inner.off(doomed.take());
        inner.emit(2);
    });
    doom(emitter.on(recorder(&record, "doomed")));
    emitter.on(recorder(&record, "old"));
    emitter.emit(1);
    assert_eq!(record.all(), ["old1", "old2", "new2"]);
}
