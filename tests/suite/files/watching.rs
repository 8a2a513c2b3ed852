//! `fs::watch` on inotify, whose events are queued by the time that the call behind them returns.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use proptest::prelude::*;
use tidewheel::fs::{self, Change, ChangeKind, FileWatcher, WatchOptions};
use tidewheel::{OnPanic, timeout};

use crate::support::{Record, Slot, TestLoop, in_own_process, logged, ms, secs, seeded};

/// A loop, a folder, and the changes in it as `+created`, `~modified` and `-removed`.
struct Bench {
    event_loop: TestLoop,
    folder: tempfile::TempDir,
    changes: Rc<RefCell<Vec<Change>>>,
}

impl Bench {
    fn new(script: &str) -> Self {
        Self::on(TestLoop::new(), script)
    }

    fn on(event_loop: TestLoop, script: &str) -> Self {
        let bench =
            Self { event_loop, folder: tempfile::tempdir().unwrap(), changes: Rc::default() };
        bench.shell(script);
        bench
    }

    fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    #[track_caller]
    fn shell(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.folder).status();
        assert!(status.unwrap().success(), "{script}");
    }

    fn watch(&self, path: &str) -> FileWatcher {
        self.record(fs::watch(self.at(path)).unwrap())
    }

    fn record(&self, watcher: FileWatcher) -> FileWatcher {
        let changes = Rc::clone(&self.changes);
        watcher.on_change(move |change| changes.borrow_mut().push(change.clone()))
    }

    /// Lets the watcher do all that it can, before and after `time` passes.
    fn pass(&self, time: std::time::Duration) {
        for time in [time, ms(0)] {
            self.event_loop.until(|| {
                self.event_loop.settle();
                self.event_loop.next_timeout() != Some(ms(0))
            });
            self.event_loop.advance(time);
        }
    }

    fn take(&self) -> String {
        let words = self.changes.take().into_iter().map(|change| self.describe(&change));
        words.collect::<Vec<_>>().join(" ")
    }

    fn describe(&self, Change { path, kind, is_folder, .. }: &Change) -> String {
        let sign = match kind {
            ChangeKind::Created => '+',
            ChangeKind::Modified => '~',
            ChangeKind::Removed => '-',
        };
        let path = path.strip_prefix(&self.folder).unwrap().display();
        format!("{sign}{path}{}", if *is_folder { "/" } else { "" })
    }

    /// The changes that follow from `script`, with the loop turning between its lines.
    #[track_caller]
    fn after(&self, script: &str) -> String {
        for line in script.lines() {
            self.shell(line);
            self.pass(ms(10));
        }
        (0..3).for_each(|_| self.pass(ms(60)));
        self.take()
    }

    /// Raises more events than the kernel will queue.
    fn overflow(&self, folder: &str) {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        let (a, b) = (self.at(folder).join("flood"), self.at(folder).join("ebb"));
        std::fs::write(&a, "").unwrap();
        for _ in 0..limit.trim().parse::<usize>().unwrap() / 4 + 1 {
            std::fs::rename(&a, &b).and_then(|()| std::fs::rename(&b, &a)).unwrap();
        }
        std::fs::remove_file(a).unwrap();
    }
}

const SAVES: [&str; 5] = [
    "echo new >file",
    ": >file \n echo a >>file \n echo b >>file",
    "echo new >file.tmp \n mv file.tmp file",
    "touch 4913 \n rm 4913; mv file file~ \n echo new >file \n chmod 644 file; rm file~",
    "rm file \n echo new >file",
];

#[test]
fn each_way_of_saving_is_one_change_every_time() {
    for watched in ["file", ""] {
        let bench = Bench::new("echo old >file");
        bench.watch(watched);
        assert_eq!(bench.after("cat file >/dev/null; : >>file"), "");
        for save in SAVES.iter().chain(&SAVES) {
            assert_eq!(bench.after(save), "~file", "{save}");
        }
    }
}

#[test]
fn a_slow_write_is_reported_when_it_has_finished_and_an_open_log_after_a_pause() {
    let bench = Bench::new("");
    bench.watch("");
    let mut file = std::fs::File::create(bench.at("big")).unwrap();
    for _ in 0..5 {
        bench.pass(secs(1));
        file.write_all(b"part").unwrap();
    }
    assert_eq!(bench.after(""), "");
    drop(file);
    // A child that another test is just starting may hold the file open for a moment longer.
    bench.event_loop.until(|| {
        bench.pass(ms(1));
        !bench.changes.borrow().is_empty()
    });
    assert_eq!(bench.after(""), "+big");

    let mut log = std::fs::File::create(bench.at("log")).unwrap();
    log.write_all(b"line").unwrap();
    bench.pass(secs(2));
    assert_eq!(bench.take(), "+log");
}

#[test]
fn a_file_outlives_its_removal_and_that_of_the_folders_above_it() {
    let bench = Bench::new("mkdir -p a/b; touch a/b/file");
    bench.watch("a/b/file");
    assert_eq!(bench.after("touch a/b/other a/b; mkdir a/c"), "");
    for (away, back) in [
        ("rm a/b/file", "touch a/b/file"),
        ("rm -r a", "mkdir a \n mkdir a/b \n echo new >a/b/file"),
        ("mv a z \n echo unseen >z/b/file", "mv z a"),
    ] {
        assert_eq!(bench.after(away), "-a/b/file");
        assert_eq!(bench.after(back), "+a/b/file");
        assert_eq!(bench.after("echo more >>a/b/file"), "~a/b/file");
    }
}

#[test]
fn links_on_the_way_are_followed_anew_and_those_inside_are_not() {
    let bench = Bench::new(
        "mkdir v1 v2; touch v1/conf v2/conf v2/new; ln -s v1 data; ln -s data/conf conf; ln -s .. v1/up",
    );
    let file = bench.watch("conf");
    assert_eq!(bench.after("echo edit >v1/conf"), "~conf");
    assert_eq!(bench.after("ln -s v2 next; mv -T next data"), "~conf");
    assert_eq!(bench.after("echo unseen >v1/conf"), "");
    assert_eq!(bench.after("echo edit >v2/conf"), "~conf");
    file.close();
    bench.watch("data");
    assert_eq!(bench.after("ln -s v1 next; mv -T next data"), "~data/conf -data/new +data/up");
    assert_eq!(bench.after("touch outside; ln v1/conf v1/hard"), "+data/hard");
}

#[test]
fn a_tree_takes_in_new_and_moved_folders_and_has_right_paths_after_a_rename() {
    let bench = Bench::new("mkdir -p tree away/deep; touch away/deep/old");
    bench.watch("tree");
    assert_eq!(
        bench.after("mkdir -p tree/a/b; touch tree/a/b/f"),
        "+tree/a/ +tree/a/b/ +tree/a/b/f"
    );
    assert_eq!(bench.after("mv away tree/in"), "+tree/in/ +tree/in/deep/ +tree/in/deep/old");
    assert_eq!(bench.after("mv tree/a/b tree/c"), "+tree/c/ -tree/a/b/f -tree/a/b/ +tree/c/f");
    assert_eq!(bench.after("echo edit >tree/c/f"), "~tree/c/f");
    assert_eq!(bench.after("mv tree/in out"), "-tree/in/deep/old -tree/in/deep/ -tree/in/");
    assert_eq!(bench.after("touch out/deep/unseen"), "");
    assert_eq!(bench.after("rmdir tree/a; touch tree/a"), "-tree/a/ +tree/a");
    assert_eq!(bench.after("mv tree gone"), "-tree/a -tree/c/f -tree/c/ -tree/");
    assert_eq!(bench.after("mkdir tree; touch tree/again"), "+tree/ +tree/again");
}

#[test]
fn ignored_paths_are_not_reported() {
    let bench = Bench::new("mkdir -p target/debug src/target");
    let options = WatchOptions::new().ignore("./target/").ignore(bench.at("dist"));
    let options = options.ignore_if(|path| path.extension().is_some_and(|it| it == "swp"));
    bench.record(options.watch(&bench.folder).unwrap());
    let script = "mkdir dist; touch dist/a target/debug/a src/.a.swp src/target/a";
    assert_eq!(bench.after(script), "+src/target/a");
    assert_eq!(bench.after("mv target shown"), "+shown/ +shown/debug/ +shown/debug/a");
    for outside in ["../other", "/elsewhere", "."] {
        let error = WatchOptions::new().ignore(outside).watch(&bench.folder).unwrap_err();
        assert!(error.to_string().contains("does not lie inside"), "{error}");
    }
}

#[test]
fn no_change_is_lost_in_an_overflow() {
    let bench = Bench::new("mkdir -p a/b; echo one >a/b/edited; touch a/same a/removed");
    bench.watch("");
    for round in ["two", "six"] {
        assert_eq!(bench.after(""), "");
        bench.overflow("a");
        let script = format!("echo {round} >a/b/edited; rm a/removed; mkdir c; touch c/new");
        assert_eq!(bench.after(&script), "+c/ ~a/b/edited -a/removed +c/new");
        assert_eq!(bench.after("rm c/new"), "-c/new");
        bench.after("rmdir c; touch a/removed");
    }
}

#[test]
fn a_large_tree_is_listed_between_turns_and_changes_meanwhile_are_noticed() {
    // The root has more names than `watch` lists by itself, and its folders come after those.
    let bench = Bench::new("mkdir y z; touch y/gone z/edited; seq 3000 | xargs touch");
    let watcher = bench.watch("");
    let ready = Slot::of(watcher.ready());
    std::thread::sleep(ms(20)); // The times of files may be as coarse as the kernel's tick.
    bench.shell("rm y/gone; echo edit >z/edited");
    assert_eq!(bench.after(""), "~y/ ~z/edited");
    ready.take().unwrap();
}

#[test]
fn changes_wait_for_a_late_listener_and_between_reads() {
    let bench = Bench::new("");
    let watcher = fs::watch(&bench.folder).unwrap();
    assert_eq!(bench.after("touch a b c"), "");
    let next = || {
        let change = bench.event_loop.block_on(timeout(secs(1), watcher.next_change())).unwrap();
        change.map(|change| bench.describe(&change.unwrap().unwrap())).ok()
    };
    let untaken = watcher.next_change();
    bench.pass(secs(1));
    drop(untaken);
    assert_eq!(next().unwrap(), "+a");
    assert_eq!(next().unwrap(), "+b");
    bench.record(watcher);
    assert_eq!(bench.after("touch d"), "+c +d");
    assert_eq!([next(), next(), next()], [Some("+c".into()), Some("+d".into()), None]);

    let waiting = watcher.next_change();
    watcher.close();
    assert_eq!(bench.event_loop.wait(waiting).unwrap(), None);
    assert_eq!(bench.event_loop.wait(watcher.next_change()).unwrap(), None);
}

#[test]
fn closing_stops_the_listeners_and_neither_it_nor_an_unrefd_watcher_holds_the_loop() {
    let bench = Bench::new("");
    let watcher = bench.watch("");
    watcher.on_change(move |_| watcher.close());
    assert!(bench.event_loop.step() && !watcher.is_closed());
    assert_eq!(bench.after("touch a b"), "+a");
    assert!(watcher.is_closed());
    bench.watch("").unref();
    bench.shell("touch c");
    bench.event_loop.finish();
}

#[test]
fn a_bad_path_is_an_error_that_names_it() {
    let bench = Bench::new("ln -s circle circle");
    let error = fs::watch(bench.at("missing")).unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("/missing"));
    assert!(fs::watch(bench.at("circle")).unwrap_err().to_string().contains("symbolic links"));
    bench.event_loop.finish();
}

#[test]
fn a_failure_reaches_whoever_asks_however_late() {
    let bench = Bench::on(TestLoop::with(OnPanic::Contain), "");
    let watcher = bench.watch("").on_change(|_| panic!("on purpose"));
    assert_eq!(bench.after("touch a b"), "+a");
    bench.event_loop.finish();
    assert!(watcher.is_closed() && logged("has no error listener: cannot watch") == 1);
    let errors = Record::default();
    let heard = errors.clone();
    watcher.on_error(move |error| heard.push(error));
    for _ in 0..2 {
        errors.push(bench.event_loop.wait(watcher.next_change()).unwrap_err());
        errors.push(bench.event_loop.wait(watcher.ready()).unwrap_err());
    }
    assert!(errors.len() == 5 && errors.all().iter().all(|it| it.contains("a listener panicked")));
}

#[test]
fn a_folder_that_cannot_be_opened_is_reported_once_and_caught_up_with() {
    if !in_own_process() {
        return;
    }
    let bench = Bench::new("");
    let errors = Record::default();
    let heard = errors.clone();
    bench.watch("").on_error(move |error| heard.push(error));
    bench.pass(ms(0));
    bench.shell("mkdir new; touch new/file");
    let (soft, hard) = rlimit::Resource::NOFILE.get().unwrap();
    rlimit::Resource::NOFILE.set(3, hard).unwrap();
    (0..3).for_each(|_| bench.pass(secs(1)));
    assert_eq!((bench.take(), errors.len()), ("+new/".into(), 1));
    rlimit::Resource::NOFILE.set(soft, hard).unwrap();
    bench.pass(secs(1));
    assert_eq!((bench.after(""), errors.len()), ("+new/file".into(), 1));
}

/// For a test that needs a user namespace of its own, where it can have other limits and no
/// privileges. Like `in_own_process`, it returns true there. Some systems allow no such namespace.
fn in_own_namespace(setup: &str) -> bool {
    const MARK: &str = "TIDEWHEEL_TEST_IN_NAMESPACE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let unshare = |script: &str| {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "sh", "-ec", script]).env(MARK, "1");
        command
    };
    if !unshare(&format!("{setup} true")).output().is_ok_and(|it| it.status.success()) {
        eprintln!("skipped, since this system gives no user namespace");
        return false;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = unshare(&format!("{setup} \"$0\" --exact {test}"));
    let output = command.arg(std::env::current_exe().unwrap()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
    false
}

#[test]
fn the_limits_give_errors_that_name_their_settings() {
    let limits = "cd /proc/sys/user; echo 30 >max_inotify_watches; echo 3 >max_inotify_instances;";
    if !in_own_namespace(limits) {
        return;
    }
    let bench = Bench::new("mkdir -p tree/big; cd tree/big; mkdir $(seq 40)");
    let error = fs::watch(bench.at("tree")).unwrap_err();
    assert!(error.to_string().contains("fs.inotify.max_user_watches"), "{error}");

    let watcher = bench.record(WatchOptions::new().ignore("big").watch(bench.at("tree")).unwrap());
    for _ in 0..40 {
        assert_eq!(bench.after("mkdir tree/a"), "+tree/a/");
        assert_eq!(bench.after("mv tree/a $(mktemp -u -p .)"), "-tree/a/", "its watch is let go");
    }
    bench.after("mv tree/big tree/shown");
    bench.event_loop.finish();
    let error = bench.event_loop.wait(watcher.next_change()).unwrap_err();
    assert!(error.to_string().contains("max_user_watches") && logged("max_user_watches") == 1);

    let error = (0..4).find_map(|_| fs::watch(bench.at("tree/shown/1")).err()).unwrap();
    assert!(error.to_string().contains("fs.inotify.max_user_instances"), "{error}");
}

#[test]
fn a_private_folder_is_an_error_but_not_the_end() {
    if !in_own_namespace("setpriv --bounding-set=-all") {
        return;
    }
    let bench = Bench::new("mkdir private; touch private/file; chmod 0 private");
    assert_eq!(fs::watch(bench.at("private")).unwrap_err().kind(), ErrorKind::PermissionDenied);
    bench.watch("");
    assert_eq!(bench.after("touch open"), "+open");
    assert_eq!(logged("private: Permission denied"), 1);
    assert_eq!(bench.after("chmod 700 private"), "+private/file");
}

/// Each path under `folder` with a file's contents, or a link's target.
fn read_tree(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut tree = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let contents = read_entry(&path);
        tree.extend(contents.is_none().then(|| read_tree(&path)).into_iter().flatten());
        tree.insert(path, contents);
    }
    tree
}

fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let target = path.read_link().map(|target| target.into_os_string().into_encoded_bytes());
    target.or_else(|_| std::fs::read(path)).ok()
}

/// Many of these fail, as when a folder is missing, and then they change nothing.
fn apply(bench: &Bench, serial: usize, (action, a, b): &(u8, String, String)) {
    let (a, b, outside) = (bench.at("tree").join(a), bench.at("tree").join(b), bench.at("outside"));
    let _ = match action {
        0..5 if !a.is_symlink() => std::fs::write(a, format!("{serial:04}")),
        5..9 => std::fs::create_dir_all(a),
        9..13 => std::fs::rename(a, b),
        13 => std::fs::remove_file(a),
        14 => std::fs::remove_dir_all(a),
        15 => std::fs::rename(a, outside),
        16 => std::fs::rename(outside, a),
        17 => symlink(format!("/nowhere/{serial}"), a),
        18 => std::fs::set_permissions(a, PermissionsExt::from_mode(0o750)),
        19 => {
            let flags = rustix::fs::RenameFlags::EXCHANGE;
            rustix::fs::renameat_with(rustix::fs::CWD, a, rustix::fs::CWD, b, flags)
                .map_err(Into::into)
        }
        _ => Ok(()),
    };
    match action {
        20..23 => _ = bench.event_loop.step(),
        23..26 => bench.pass(ms(30)),
        26 if serial.is_multiple_of(32) => bench.overflow("tree"),
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn the_reported_changes_rebuild_the_tree(
        steps in prop::collection::vec((0..27_u8, "[ab](/[abc]){0,2}", "[abc](/[ab]){0,2}"), 20..150),
    ) {
        let bench = Bench::new("mkdir tree");
        let mut steps = steps.iter().enumerate();
        steps.by_ref().take(15).for_each(|(serial, step)| apply(&bench, serial, step));
        let root = bench.at("tree");
        let mirror = Rc::new(RefCell::new(read_tree(&root)));
        let rebuilt = Rc::clone(&mirror);
        fs::watch(&root).unwrap().on_change(move |change @ Change { path, kind, is_folder, .. }| {
            let mut mirror = mirror.borrow_mut();
            let parent = path.parent().unwrap();
            assert!(parent == root || mirror.get(parent) == Some(&None), "{change:?}");
            let known = match kind {
                ChangeKind::Removed => mirror.remove(path),
                _ if *is_folder => mirror.insert(path.clone(), None),
                _ => mirror.insert(path.clone(), Some(read_entry(path).unwrap_or_default())),
            };
            let was_folder = known.map(|contents| contents.is_none());
            assert_eq!(was_folder, (*kind != ChangeKind::Created).then_some(*is_folder), "{change:?}");
        });
        steps.for_each(|(serial, step)| apply(&bench, serial, step));
        (0..5).for_each(|_| bench.pass(secs(3)));
        prop_assert_eq!(rebuilt.take(), read_tree(&bench.at("tree")));
    }
}
