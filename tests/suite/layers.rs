//! The source keeps the shape that the manual promises to its readers.

use std::path::{Path, PathBuf};

/// Each source file at or under `path`, other than unit tests, with its text.
fn sources(path: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let path = path.as_ref();
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) if path.extension().unwrap() != "rs" || path.ends_with("tests.rs") => vec![],
        Err(_) => vec![(path.to_owned(), std::fs::read_to_string(path).unwrap())],
    }
}

#[track_caller]
fn assert_no_use(folders: &[&str], modules: &[&str]) {
    for (path, text) in folders.iter().flat_map(|folder| sources(format!("src/{folder}"))) {
        for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
            let used = modules.iter().find(|module| line.contains(&format!("crate::{module}::")));
            assert_eq!(used, None, "{}: {line}", path.display());
        }
    }
}

#[test]
fn the_reading_path_is_at_most_1800_lines() {
    let files = ["src/event_loop", "src/timer", "src/table.rs"].into_iter().flat_map(sources);
    let lines: usize = files.map(|(_, text)| text.lines().count()).sum();
    assert!((1000..=1800).contains(&lines), "{lines}");
}

#[test]
fn timers_know_nothing_of_the_loop_and_the_loop_nothing_of_what_is_above_it() {
    assert_no_use(&["timer", "speed", "table.rs"], &["event_loop", "extend", "inspect", "task"]);
    assert_no_use(&["event_loop"], &["extend", "inspect", "task", "thread", "stream"]);
}

#[test]
fn streams_and_all_above_them_use_only_the_loops_public_interface() {
    assert_no_use(
        &["stream", "net", "fs", "process", "tls", "pipeline", "group", "http", "websocket"],
        &["event_loop", "timer", "task", "thread", "table", "speed", "context", "inspect"],
    );
}
