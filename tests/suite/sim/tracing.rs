//! A simulation in the trace.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::example_command;

#[test]
fn a_failing_run_has_a_track_for_each_host_with_the_messages_and_faults_between_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let mut command = example_command("lost_update");
    assert!(command.env("TIDEWHEEL_TRACE", &path).output().unwrap().status.success());
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();

    let name = |event: &Value| event["args"]["name"].as_str().unwrap_or_default().to_owned();
    let hosts: Vec<_> = events.iter().filter(|event| name(event).contains("(seed ")).collect();
    let names: Vec<_> =
        hosts.iter().map(|it| name(it).split(' ').next().unwrap().to_owned()).collect();
    assert_eq!(names, ["store", "alice", "bob"], "only the run that fails is traced");
    for host in hosts {
        assert!(events.iter().any(|it| it["tid"] == host["tid"] && it["cat"] == "callback"));
    }
    assert!(events.iter().any(|event| event["cat"] == "fault"));

    let ends = |kind| events.iter().filter(move |event| event["ph"] == kind);
    assert_eq!(BTreeSet::from_iter(ends("s").map(|it| it["id"].as_u64())).len(), ends("f").count());
    assert!(ends("s").count() > 40 && ends("s").any(|event| event["name"] == "SYN"));
    for (sent, arrived) in ends("s").zip(ends("f")) {
        assert!(sent["id"] == arrived["id"] && sent["tid"] != arrived["tid"]);
        assert!(sent["ts"].as_f64() < arrived["ts"].as_f64());
    }
}
