//! Every way in which a script ends.

use std::process::Stdio;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Process, Runtime, ask, folder_with, reply, under_both, under_mini_node};

pub fn trials() -> Vec<Trial> {
    let mut trials = under_both![
        an_uncaught_error_prints_its_stack_and_exits_1,
        a_syntax_error_names_its_line,
        an_error_event_with_no_listener_ends_the_program,
        endless_recursion_is_an_error,
        the_status_is_the_scripts,
        a_reply_leaves_before_an_exit,
        a_closed_stdout_is_ignored,
        a_signal_can_be_heard,
    ];
    trials.extend(under_mini_node![an_exit_loses_no_output]);
    trials
}

fn an_uncaught_error_prints_its_stack_and_exits_1(runtime: Runtime) {
    for call in [
        "fail()",
        "setTimeout(fail)",
        "setImmediate(fail)",
        "process.nextTick(fail)",
        "queueMicrotask(fail)",
        "Promise.resolve().then(fail)",
        "(async () => { await 1; fail() })()",
    ] {
        let source = format!(
            "setTimeout(() => console.log('too late'), 30000);\nfunction fail() {{\n  throw new TypeError('boom');\n}}\n{call}"
        );
        for name in ["main.js", "main.mjs"] {
            let outcome = runtime.run(&[(name, &source)]);
            outcome.assert_failure(&["TypeError: boom\n    at ", "fail ", &format!("{name}:3:")]);
            assert_eq!(
                (&*outcome.stdout, outcome.stderr.matches("TypeError: boom").count()),
                ("", 1)
            );
        }
    }
    runtime.run(&[("main.js", "nothing()")]).assert_failure(&["main.js:1:1"]);
    runtime.run(&[("main.js", "throw 'only text'")]).assert_failure(&["only text"]);
}

fn a_syntax_error_names_its_line(runtime: Runtime) {
    for first in ["require('net')", "import 'net'", "// We await nothing.\r"] {
        let outcome = runtime.run(&[("main.js", &format!("{first}\n\nlet = = 1;\n"))]);
        outcome.assert_failure(&["SyntaxError", "main.js:3"]);
    }
}

fn an_error_event_with_no_listener_ends_the_program(runtime: Runtime) {
    let source = "const net = require('net');
        const first = net.createServer().listen(0, '127.0.0.1', () => {
            net.createServer().listen(first.address().port, '127.0.0.1');
        });";
    runtime.run(&[("main.js", source)]).assert_failure(&["code: 'EADDRINUSE'", "127.0.0.1:"]);
}

fn endless_recursion_is_an_error(runtime: Runtime) {
    let outcome = runtime.run(&[("main.js", "const dive = () => dive() + 1;\ndive()")]);
    outcome.assert_failure(&["RangeError: Maximum call stack size exceeded"]);
}

fn the_status_is_the_scripts(runtime: Runtime) {
    let busy = "setInterval(() => {}, 1000); require('http').createServer().listen(0, '127.0.0.1')";
    for (name, source, status) in [
        ("main.js", &*format!("{busy}; setImmediate(() => process.exit(3))"), 3),
        (
            "main.js",
            &format!("{busy}; try {{ process.exit() }} finally {{ console.log('no') }}"),
            0,
        ),
        ("main.js", "require('net').createServer().listen(0, '127.0.0.1').unref()", 0),
        ("main.js", "process.exitCode = 4", 4),
        ("main.mjs", "await 1; process.exit()", 0),
        ("main.mjs", "await new Promise(() => {})", 13),
    ] {
        let outcome = runtime.run(&[(name, source)]);
        assert_eq!(
            (outcome.status, &*outcome.stdout, &*outcome.stderr),
            (Some(status), "", ""),
            "{source}"
        );
    }
}

fn an_exit_loses_no_output() {
    let source = "for (let n = 0; n < 2000; n++) console.log('x'.repeat(999)); process.exit()";
    assert_eq!(Runtime::Mini.run(&[("main.js", source)]).success().len(), 2_000_000);
}

const LISTEN: &str = "server.listen(0, '127.0.0.1', () => console.log(`listening on 127.0.0.1:${server.address().port}`));";

fn a_reply_leaves_before_an_exit(runtime: Runtime) {
    let source = format!(
        "const server = require('http').createServer((req, res) => {{ res.end('bye'); process.exit(5) }}); {LISTEN}"
    );
    let folder = folder_with(&[("main.js", &source)]);
    let mut server = runtime.serve(&folder.path().join("main.js"), &[]);
    assert_eq!(reply(ask(&server.address, "/")), "200 - bye");
    assert_eq!(server.process.wait().code(), Some(5));
}

fn a_closed_stdout_is_ignored(runtime: Runtime) {
    let folder = folder_with(&[("main.js", "console.log('unheard'); process.exitCode = 6")]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = runtime.command();
    command.current_dir(&folder).arg("main.js").stdout(Stdio::from(writer));
    assert_eq!(Process(command.spawn().unwrap()).wait().code(), Some(6));
}

fn a_signal_can_be_heard(runtime: Runtime) {
    let source = format!(
        "const server = require('http').createServer();
        process.once('SIGTERM', (name) => server.close(() => console.log(name))); {LISTEN}"
    );
    let folder = folder_with(&[("main.js", &source)]);
    let mut server = runtime.serve(&folder.path().join("main.js"), &[]);
    kill_process(Pid::from_child(&server.process.0), Signal::TERM).unwrap();
    assert_eq!(server.next_line(), "SIGTERM");
    assert!(server.process.wait().success());
}
