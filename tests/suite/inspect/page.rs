//! The trace's page, in a browser. The programs that it shows are here, and the checks are in `tests/browser`.

use std::process::Command;
use std::thread::sleep;

use tidewheel::{LoopThread, net, set_timeout, spawn};

use crate::support::{example_command, ms, secs};

/// Tells a run of this test in another process which program to be.
const PROGRAM: &str = "TIDEWHEEL_TEST_PROGRAM";

fn slow_callbacks() -> std::io::Result<()> {
    let server = net::create_server(|socket| {
        socket.on_data(|_| sleep(ms(900))); // the slowest
        socket.on_end(|| panic!("</script> is only text"));
    });
    let client = net::connect(server.listen("127.0.0.1:0")?.local_addr().unwrap());
    client.write("hi");
    client.end();
    client.on_close(move |_| drop(server.close()));
    spawn(async { sleep(ms(300)) }); // the third slowest
    Ok(())
}

fn several_loops() -> std::io::Result<()> {
    std::thread::spawn(|| drop(tidewheel::EventLoop::new())).join().unwrap();
    let worker = LoopThread::spawn()?;
    let remote = worker.remote();
    remote.execute_later(secs(60), || {})?.cancel();
    set_timeout(ms(1), move || remote.execute(|| sleep(ms(600))).unwrap()); // the second slowest
    set_timeout(ms(2000), move || drop(worker));
    slow_callbacks()
}

fn refreshed_timer() -> std::io::Result<()> {
    let event_loop = tidewheel::EventLoop::builder().virtual_clock().build()?;
    let timer = set_timeout(secs(10), || {});
    set_timeout(secs(4), move || timer.refresh());
    event_loop.run()
}

fn stuck_script() -> std::io::Result<()> {
    sleep(ms(500));
    std::process::exit(0)
}

#[test]
#[ignore = "needs Chromium, Node, and `npm install --prefix tests/browser`"]
fn real_peers_chromium_shows_each_program_as_it_ran() {
    match std::env::var(PROGRAM).as_deref() {
        Ok("loops") => return assert!(tidewheel::run(several_loops).is_err()),
        Ok("refresh") => return refreshed_timer().unwrap(),
        Ok(_) => return tidewheel::run(stuck_script).unwrap(),
        Err(_) => {}
    }
    let (folder, test) =
        (tempfile::tempdir().unwrap(), std::thread::current().name().unwrap().to_owned());
    for program in ["loops", "refresh", "stuck", "timers", "three_requests"] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--exact", &test])
            .env(PROGRAM, program)
            .env("RUST_BACKTRACE", "0");
        if matches!(program, "timers" | "three_requests") {
            command = example_command(program);
        }
        command.env("TIDEWHEEL_TRACE", folder.path().join(format!("{program}.html")));
        command.env("TIDEWHEEL_TRACE_SOURCE", if program == "timers" { "0" } else { "1" });
        assert!(command.output().unwrap().status.success(), "{program}");
    }
    let mut node = Command::new("node");
    let output =
        node.arg("tests/browser/trace.test.mjs").env("TRACES", folder.path()).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}
