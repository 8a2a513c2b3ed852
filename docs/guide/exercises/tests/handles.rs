use exercises::handles::Table;

#[test]
fn part_1_a_late_reply_does_not_reach_a_stranger() {
    let mut connections = Table::default();
    let ann = connections.insert(Vec::new());
    connections.remove(ann); // Ann hangs up while the database is working on her request.
    let bob = connections.insert(Vec::new());
    if let Some(connection) = connections.get_mut(ann) {
        connection.push("Ann's bank balance");
    }
    let received = connections.get_mut(bob).expect("Bob's key is in use, so it must find him.");
    assert!(
        received.is_empty(),
        "Ann left, Bob took her place in the table, and Bob was sent {received:?}.\nA key has to \
         say which use of the slot it belongs to, and `get_mut` has to check that."
    );
}

#[test]
fn part_2_a_late_time_limit_does_not_close_a_stranger() {
    let mut connections = Table::default();
    let ann = connections.insert("Ann");
    assert_eq!(connections.remove(ann), Some("Ann"), "`remove` returns the value.");
    let bob = connections.insert("Bob");
    assert_eq!(connections.remove(ann), None, "\nAnn's key removed Bob. `remove` must check too.");
    assert_eq!(
        connections.get_mut(bob),
        Some(&mut "Bob"),
        "\nBob's key has stopped working. A `remove` with an old key must change nothing at all."
    );
}

#[test]
fn part_3_slots_are_reused_and_old_keys_never_come_back() {
    let mut table = Table::default();
    let first = table.insert(0);
    table.remove(first);
    for reuses in 1..=100_000 {
        let key = table.insert(reuses);
        assert_eq!(key.index, 0, "Reuse the empty slot, or the table grows with every client.");
        assert!(
            table.get_mut(first).is_none(),
            "At reuse number {reuses} of its slot, the first key found a value again. What tells \
             the uses apart must not repeat."
        );
        table.remove(key);
    }
}
