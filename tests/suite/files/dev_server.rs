//! The `dev_server` example, with a browser's part played by the test.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Example, PATIENCE, example_command};

/// A source that says `slow` starts a job that never ends, and one that says `bad` fails.
const BUILD: &str = "if grep -q slow page; then (echo started; exec sleep 600) 3>.job & wait; fi
    ! grep -q bad page && cp page dist/index.html && echo plain >dist/a.txt";

fn start(sources: &Path) -> Example {
    let output = sources.join("dist");
    Example::start("dev_server", &[sources.to_str().unwrap(), output.to_str().unwrap(), BUILD])
}

fn request(example: &Example, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(example.address.unwrap()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    stream
}

fn get(example: &Example, path: &str) -> String {
    std::io::read_to_string(request(example, path)).unwrap()
}

#[test]
fn it_rebuilds_serves_and_tells_the_page_to_reload() {
    let sources = tempfile::tempdir().unwrap();
    let save = |text| std::fs::write(sources.path().join("page"), text).unwrap();
    save("one");
    let mut example = start(sources.path());
    assert!(example.next_log_line().ends_with("built"));
    let mut versions = BufReader::new(request(&example, "/.events"))
        .lines()
        .filter_map(|line| Some(line.unwrap().strip_prefix("data: ")?.to_owned()));
    let (first, page) = (versions.next().unwrap(), get(&example, "/"));
    assert!(page.contains("one<script>") && page.contains(&format!("'{first}'")), "{page}");
    assert!(get(&example, "/a.txt").ends_with("\r\n\r\nplain\n"));

    save("bad");
    assert!(example.next_log_line().contains("the build has failed"));
    save("two");
    let (second, page) = (versions.next().unwrap(), get(&example, "/index.html"));
    assert!(second != first && page.contains("two<script>") && page.contains(&second), "{page}");

    for (file, path) in [(".out.html", "/../.out.html"), ("dist/.hidden.html", "/.hidden.html")] {
        std::fs::write(sources.path().join(file), "private").unwrap();
        assert!(get(&example, path).starts_with("HTTP/1.1 404"), "{path}");
    }
}

#[test]
fn a_newer_build_or_an_interrupt_ends_the_whole_of_a_build() {
    let sources = tempfile::tempdir().unwrap();
    let (page, pipe) = (sources.path().join("page"), sources.path().join(".job"));
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::fs::write(&page, "slow").unwrap();
    let mut example = start(sources.path());
    for is_interrupted in [false, true] {
        // The job holds the pipe's other end for as long as it lives.
        let mut job = std::fs::File::open(&pipe).unwrap();
        assert_eq!(example.next_output_line(), "started");
        if is_interrupted {
            kill_process(Pid::from_child(&example.process), Signal::INT).unwrap();
        } else {
            std::fs::write(&page, "quick").unwrap();
        }
        assert_eq!(job.read(&mut [0]).unwrap(), 0);
        std::fs::write(&page, "slow").unwrap();
    }
    assert!(example.process.wait().unwrap().success());
}

#[test]
fn bad_arguments_get_one_line() {
    for (arguments, words) in [(&[][..], "usage"), (&["/missing", "dist", "true"], "/missing")] {
        let output =
            example_command("dev_server").arg("127.0.0.1:0").args(arguments).output().unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(printed.contains(words) && printed.lines().count() == 1, "{printed}");
        assert_eq!(output.status.code(), Some(1));
    }
}
