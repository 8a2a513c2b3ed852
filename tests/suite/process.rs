use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use rustix::process::Pid;
use tidewheel::process::{self, Signal, on_signal};
use tidewheel::{Promise, fs, inspect, sleep};

use crate::support::allocator::growth_from_now;
use crate::support::{
    Example, KIB, MIB, Peer, Record, Slot, TestLoop, example_command, in_own_process, logged,
    pattern, secs,
};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// A zombie would count, since a signal can still be sent to one.
fn exists(id: u32) -> bool {
    rustix::process::test_kill_process(Pid::from_raw(id as i32).unwrap()).is_ok()
}

fn raise(signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::getpid(), signal).unwrap();
}

#[test]
fn megabytes_pass_through_a_child_without_deadlock() {
    let event_loop = TestLoop::new();
    let child =
        process::spawn(Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped())).unwrap();
    fs::stream_from(std::io::Cursor::new(pattern(8 * MIB)), "pattern").pipe(child.stdin().unwrap());
    let (status, output) = (child.wait(), child.stdout().unwrap().bytes_up_to(8 * MIB));
    assert!(child.stderr().is_none() && event_loop.wait(output).unwrap() == pattern(8 * MIB));
    assert!(event_loop.wait(status).unwrap().success());
    event_loop.finish();
}

#[test]
fn many_children_each_give_their_own_status_and_output() {
    let event_loop = TestLoop::new();
    let outputs = Promise::all(
        (0..40).map(|n| process::output(&mut shell(&format!("echo {n}; echo e >&2; exit {n}")))),
    );
    for (n, output) in
        event_loop.block_on(outputs).unwrap().into_iter().map(Result::unwrap).enumerate()
    {
        assert_eq!(
            (output.status.code(), output.stdout, output.stderr),
            (Some(n as i32), format!("{n}\n").into(), b"e\n".into())
        );
    }
    let missing = process::spawn(&mut Command::new("no-such-program")).unwrap_err();
    assert!(missing.to_string().starts_with("cannot run no-such-program"));
    event_loop.finish();
}

#[test]
fn exit_and_close_are_separate_events() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (gate, opener) = std::io::pipe().unwrap();
    let child = process::spawn(
        shell("exec 3<&0; (read line <&3; echo late) &").stdin(gate).stdout(Stdio::piped()),
    )
    .unwrap();
    let (line, exit, close) = (record.note("line"), record.note("exit"), record.note("close"));
    child.stdout().unwrap().remove_listeners(); // The child does not depend on one.
    child.stdout().unwrap().on_line(move |_| line());
    child.on_exit(move |_| exit());
    child.on_close(move |_| close());
    event_loop.until(|| record.has("exit"));
    event_loop.settle();
    assert_eq!(record.len(), 1);
    child.kill(Signal::KILL).unwrap();
    drop(opener);
    event_loop.finish();
    assert_eq!(record.all(), ["exit", "line", "close"]);
}

#[test]
fn a_forgotten_child_is_reaped_and_its_unread_pipes_close() {
    let event_loop = TestLoop::new();
    let id = process::spawn(shell("echo unread").stdin(Stdio::piped()).stdout(Stdio::piped()))
        .unwrap()
        .id()
        .unwrap();
    event_loop.finish();
    assert!(!exists(id));
}

#[test]
fn a_child_that_outlives_its_loop_is_reaped_too() {
    let event_loop = TestLoop::new();
    let id =
        process::spawn(Command::new("cat").stdin(Stdio::piped())).unwrap().unref().id().unwrap();
    event_loop.finish();
    assert!(exists(id));
    drop(event_loop);
    TestLoop::new().until(|| !exists(id));
}

#[test]
fn a_child_dies_of_a_signal_that_its_parent_catches() {
    if in_own_process() {
        let event_loop = TestLoop::new();
        on_signal(Signal::TERM, |_| panic!("the parent got it")).unwrap();
        let child = process::spawn(Command::new("sleep").arg("60")).unwrap();
        child.kill(Signal::TERM).unwrap();
        assert_eq!(event_loop.wait(child.wait()).unwrap().signal(), Some(Signal::TERM.number()));
        event_loop.finish();
    }
}

#[test]
fn every_listener_hears_a_signal_and_none_holds_the_loop() {
    if in_own_process() {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        let listeners = ["first", "second"].map(|name| {
            let note = record.note(name);
            on_signal(Signal::USR1, move |_| note()).unwrap()
        });
        assert!(!event_loop.step() && on_signal(Signal::KILL, |_| {}).is_err());
        listeners[1].reref();
        raise(rustix::process::Signal::USR1);
        event_loop.until(|| record.len() == 2);
        listeners[0].cancel();
        raise(rustix::process::Signal::USR1);
        event_loop.until(|| record.len() == 3);
        assert_eq!(record.all(), ["first", "second", "second"]);
    }
}

fn interrupt(example: &Example) {
    rustix::process::kill_process(Pid::from_child(&example.process), rustix::process::Signal::INT)
        .unwrap();
}

#[test]
fn graceful_finishes_its_requests_and_a_second_interrupt_has_the_default_action() {
    let event_loop = TestLoop::new();
    for twice in [false, true] {
        let mut graceful = Example::start("graceful", &[]);
        let mut client = Peer::connect(&event_loop, graceful.address);
        client.send(crate::http::GET);
        assert!(graceful.next_log_line().contains("working"));
        interrupt(&graceful);
        assert!(graceful.next_log_line().contains("closing"));
        if twice {
            interrupt(&graceful);
            assert_eq!(graceful.process.wait().unwrap().signal(), Some(Signal::INT.number()));
        } else {
            assert_eq!(client.reply().text(), "Finished.\n");
            drop(client);
            assert!(graceful.process.wait().unwrap().success());
        }
    }
}

fn terminal() -> (File, OwnedFd) {
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&keyboard).and(unlockpt(&keyboard)).unwrap();
    let device = rustix::fs::open(
        ptsname(&keyboard, []).unwrap(),
        OFlags::RDWR | OFlags::NOCTTY,
        Mode::empty(),
    );
    (keyboard.into(), device.unwrap())
}

/// What `run_child` prints with `input` as its standard input, whose flags it must leave alone.
fn run_child(input: impl AsFd, arguments: &[&str]) -> String {
    let flags = rustix::fs::fcntl_getfl(&input).unwrap();
    let output = example_command("run_child")
        .args(arguments)
        .stdin(input.as_fd().try_clone_to_owned().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success() && rustix::fs::fcntl_getfl(&input).unwrap() == flags);
    let mut lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    assert_eq!(lines.pop(), Some("closed"));
    lines.retain(|line| *line != "exited: exit status: 0");
    lines.join("|")
}

#[test]
fn stdin_may_be_a_terminal_a_pipe_a_file_or_nothing() {
    let (mut keyboard, device) = terminal();
    keyboard.write_all(b"b\na\n\x04").unwrap();
    assert_eq!(run_child(&device, &["sort"]), "out: a|out: b");

    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"b\r\na").map(|()| drop(writer)).unwrap();
    assert_eq!(run_child(pipe, &["sort"]), "out: a|out: b");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "b\na\n").unwrap();
    assert_eq!(run_child(File::open(&file).unwrap(), &["sort"]), "out: a|out: b");
    assert_eq!(run_child(File::open("/dev/null").unwrap(), &["sort"]), "");
}

#[test]
fn a_pending_read_of_stdin_does_not_delay_the_exit() {
    let ((_keyboard, device), (pipe, _writer), (non_blocking, _other_writer)) =
        (terminal(), std::io::pipe().unwrap(), std::io::pipe().unwrap());
    rustix::fs::fcntl_setfl(&non_blocking, rustix::fs::OFlags::NONBLOCK).unwrap();
    for input in [device, pipe.into(), non_blocking.into()] {
        assert_eq!(run_child(input, &["sh", "-c", "sleep 0.05; echo bye >&2"]), "err: bye");
    }
}

#[test]
fn a_pipe_to_stdout_is_written_before_the_loop_ends() {
    if in_own_process() {
        let (event_loop, (captured, writer)) = (TestLoop::new(), std::io::pipe().unwrap());
        let original = std::io::stdout().as_fd().try_clone_to_owned().unwrap();
        rustix::stdio::dup2_stdout(writer).unwrap();
        let copied =
            Slot::of(fs::stream_from(&b"through the pipe"[..], "text").pipe(process::stdout()));
        event_loop.run().unwrap();
        rustix::stdio::dup2_stdout(original).unwrap();
        assert_eq!(copied.take().unwrap(), 16);
        assert!(std::io::read_to_string(captured).unwrap().ends_with("through the pipe"));
    }
}

#[test]
fn a_status_is_there_however_late_it_is_asked_for() {
    let event_loop = TestLoop::new();
    let child = process::spawn(&mut shell("exit 3")).unwrap();
    event_loop.finish();
    assert_eq!(event_loop.wait(child.wait()).unwrap().code(), Some(3));
}

#[test]
fn killing_the_group_frees_the_pipes_that_a_grandchild_holds() {
    use std::os::unix::process::CommandExt;

    let event_loop = TestLoop::new();
    let mut command = shell("sleep 60 & echo started; wait");
    let child = process::spawn(command.stdout(Stdio::piped()).process_group(0)).unwrap();
    let output = child.stdout().unwrap();
    assert_eq!(event_loop.wait(output.next_chunk()).unwrap().unwrap(), "started\n");
    child.kill_group(Signal::KILL).unwrap();
    assert_eq!(event_loop.wait(output.next_chunk()).unwrap(), None);
    event_loop.finish();
}

#[test]
fn every_call_of_stdout_gives_the_same_ordered_stream() {
    if in_own_process() {
        let (event_loop, (captured, writer)) = (TestLoop::new(), std::io::pipe().unwrap());
        let reader = std::thread::spawn(|| std::io::read_to_string(captured).unwrap());
        let original = std::io::stdout().as_fd().try_clone_to_owned().unwrap();
        rustix::stdio::dup2_stdout(writer).unwrap();
        process::stdout().write("a".repeat(300_000));
        (0..10_000).for_each(|_| _ = process::stdout().write("|"));
        assert!(process::stdout() == process::stdout());
        event_loop.run().unwrap();
        rustix::stdio::dup2_stdout(original).unwrap();
        assert!(reader.join().unwrap().ends_with(&("a".repeat(300_000) + &"|".repeat(10_000))));
    }
}

#[test]
fn a_child_gets_the_line_that_comes_after_stdin_was_destroyed() {
    if in_own_process() {
        let (event_loop, (reader, mut writer)) = (TestLoop::new(), std::io::pipe().unwrap());
        rustix::stdio::dup2_stdin(reader).unwrap();
        let first = process::stdin().next_chunk();
        writer.write_all(b"ours\n").unwrap();
        assert_eq!(event_loop.wait(first).unwrap().unwrap(), "ours\n");
        process::stdin().on_data(|_| panic!("it was the child's"));
        event_loop.settle();
        process::stdin().destroy();
        event_loop.finish();
        writer.write_all(b"theirs\n").unwrap();
        let child = process::spawn(shell("read line; echo $line").stdout(Stdio::piped())).unwrap();
        assert_eq!(event_loop.wait(child.stdout().unwrap().text()).unwrap(), "theirs\n");
    }
}

/// Runs the calling test again, under `wrapper`, which changes what the process inherits.
#[cfg(target_os = "linux")]
fn runs_under(wrapper: &[&str]) -> bool {
    if std::env::var_os("TEST_HAS_INHERITED").is_some() {
        return true;
    }
    let output = Command::new(wrapper[0])
        .args(&wrapper[1..])
        .env("TEST_HAS_INHERITED", "1")
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    false
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_is_reaped_though_sigchld_is_blocked() {
    if runs_under(&["env", "--block-signal=CHLD"]) {
        let event_loop = TestLoop::new();
        let output = event_loop.wait(process::output(&mut shell("echo hi"))).unwrap();
        assert_eq!(output.stdout, b"hi\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_that_was_ignored_is_ignored_again_after_its_listener() {
    if runs_under(&["env", "--ignore-signal=HUP"]) {
        let (event_loop, record) = (TestLoop::new(), Record::default());
        on_signal(Signal::HUP, |_| {}).unwrap().cancel();
        event_loop.settle();
        signal_hook::low_level::raise(Signal::HUP.number()).unwrap();
        let note = record.note("heard");
        on_signal(Signal::HUP, move |_| note()).unwrap().reref();
        raise(rustix::process::Signal::HUP);
        event_loop.until(|| record.has("heard"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn process_one_outlives_sigterm_after_its_listener() {
    let unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    let can_unshare = || Command::new(unshare[0]).args(&unshare[1..]).arg("true").output();
    if std::process::id() != 1 && !can_unshare().is_ok_and(|it| it.status.success()) {
        return eprintln!("skipped: this system gives no PID namespace");
    }
    if runs_under(&unshare) {
        assert_eq!(std::process::id(), 1);
        let (event_loop, record) = (TestLoop::new(), Record::default());
        on_signal(Signal::TERM, |_| {}).unwrap().cancel();
        event_loop.settle();
        signal_hook::low_level::raise(Signal::TERM.number()).unwrap();
        let note = record.note("heard");
        on_signal(Signal::TERM, move |_| note()).unwrap().reref();
        raise(rustix::process::Signal::TERM);
        event_loop.until(|| record.has("heard"));
    }
}

fn piped(script: &str) -> process::Child {
    process::spawn(shell(script).stdout(Stdio::piped()).stderr(Stdio::piped())).unwrap()
}

#[test]
fn output_is_there_however_late_it_is_asked_for() {
    let event_loop = TestLoop::new();
    let child = piped("echo out; echo err >&2");
    let early = child.stderr().unwrap();
    // Its pipes can outlast its exit for a moment, while another test's child is being started.
    event_loop.until(|| child.id().is_none());
    let texts = event_loop.block_on(async {
        child.wait().await?;
        sleep(secs(3600)).await;
        std::io::Result::Ok([child.stdout().unwrap().text().await?, early.text().await?])
    });
    assert_eq!(texts.unwrap().unwrap(), ["out\n", "err\n"]);
}

#[test]
fn late_listeners_and_pipes_get_the_output_too() {
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let (child, file) =
        (piped("echo a; echo b; echo c >&2"), tempfile::NamedTempFile::new().unwrap());
    event_loop.finish();
    assert!(inspect::handles().is_empty());
    let (lines, closed) = (record.clone(), record.clone());
    child.stdout().unwrap().on_line(move |line| lines.push(line.text()));
    child.stdout().unwrap().on_close(move |error| closed.push(error.is_none()));
    child.stderr().unwrap().pipe(fs::write_stream(&file));
    event_loop.finish();
    assert_eq!(record.all(), ["a", "b", "true"]);
    assert_eq!(std::fs::read(file).unwrap(), b"c\n");
}

/// The larger size is more than is moved into memory, so the job has to wait for the reader.
#[test]
fn a_reader_may_pause_for_hours_after_the_exit() {
    for size in [50 * KIB, 3 * MIB] {
        let event_loop = TestLoop::new();
        let child = piped(&format!("head -c {size} /dev/zero &"));
        let output = child.stdout().unwrap();
        output.on_end(|| {});
        let (mut read, mut total) = (output.next_chunk(), 0);
        while let Some(chunk) = event_loop.wait(read).unwrap() {
            total += chunk.len();
            event_loop.wait(child.wait()).unwrap();
            event_loop.pass(secs(7200));
            read = output.next_chunk();
        }
        assert_eq!(total, size);
        event_loop.finish();
    }
}

#[test]
fn a_reader_that_has_gone_does_not_hold_the_loop() {
    for size in [50 * KIB, 3 * MIB] {
        let event_loop = TestLoop::new();
        let output = piped(&format!("head -c {size} /dev/zero &")).stdout().unwrap();
        let first = event_loop.wait(output.next_chunk()).unwrap().unwrap();
        drop(output.next_chunk());
        event_loop.finish();
        let rest =
            std::iter::from_fn(|| event_loop.block_on(output.next_chunk()).unwrap().unwrap());
        assert_eq!(first.len() + rest.map(|chunk| chunk.len()).sum::<usize>(), size);
    }
}

#[test]
fn a_waiting_reader_gets_output_that_comes_between_any_two_turns_after_the_exit() {
    for turns in 0..5 {
        let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
        let child = piped(&format!(
            "cd {}; mkfifo go done; (read line <go; echo late; exec >&-; echo >done) &",
            folder.path().display()
        ));
        let chunk = child.stdout().unwrap().next_chunk();
        event_loop.wait(child.wait()).unwrap();
        (0..turns).for_each(|_| _ = event_loop.step());
        std::fs::write(folder.path().join("go"), "\n").unwrap();
        std::fs::read(folder.path().join("done")).unwrap();
        assert_eq!(event_loop.wait(chunk).unwrap().unwrap(), "late\n");
    }
}

#[test]
fn a_job_whose_output_nobody_reads_runs_to_its_end() {
    let event_loop = TestLoop::new();
    let child = piped("(head -c 5000000 /dev/zero && echo done >&2) &");
    event_loop.finish();
    assert_eq!(event_loop.wait(child.stderr().unwrap().text()).unwrap(), "done\n");
    let error = event_loop.wait(child.stdout().unwrap().text()).unwrap_err();
    assert!(error.to_string().contains("discarded"), "{error}");
}

#[test]
#[cfg(target_os = "linux")]
fn unread_output_takes_no_descriptors_and_bounded_memory() {
    if in_own_process() {
        let event_loop = TestLoop::new();
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let run = |size: usize| {
            let child = piped(&format!("head -c {size} /dev/zero &"));
            event_loop.run().unwrap();
            child.stdout().unwrap()
        };
        let (oldest, begun) =
            (run(10), piped("echo; sleep 0.1; head -c 49999 /dev/zero").stdout().unwrap());
        let first = event_loop.wait(begun.next_chunk()).unwrap().unwrap();
        event_loop.finish();
        let (before, growth) = (descriptors(), growth_from_now());
        let newest = (0..100).map(|_| run(MIB)).fold(oldest, |_, next| next);
        assert!(growth() < 33 * MIB && descriptors() == before, "{} bytes", growth());

        assert_eq!(event_loop.wait(newest.bytes()).unwrap().len(), MIB);
        assert_eq!(first.len() + event_loop.wait(begun.bytes()).unwrap().len(), 50_000);
        let error = event_loop.wait(oldest.bytes()).unwrap_err();
        assert!(error.to_string().contains("lay unread") && logged("lay unread") == 0, "{error}");
    }
}
