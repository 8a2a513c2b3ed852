//! Starting either runtime, and talking to what it serves.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(30);
pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq)]
pub enum Runtime {
    Mini,
    Node,
}

/// Other versions print and load modules a little differently.
pub static HAS_NODE: LazyLock<bool> = LazyLock::new(|| {
    let Ok(output) = Command::new("node").arg("--version").output() else { return false };
    let version = String::from_utf8_lossy(&output.stdout).into_owned();
    let minor = version.strip_prefix("v20.").and_then(|rest| rest.split('.').next()?.parse().ok());
    minor >= Some(19)
});

pub fn trial(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

/// The same test under each runtime.
pub fn both(name: &str, test: impl FnOnce(Runtime) + Clone + Send + 'static) -> [Trial; 2] {
    let again = test.clone();
    [
        trial(name, move || test(Runtime::Mini)),
        trial(&format!("{name} (under Node 20)"), move || again(Runtime::Node))
            .with_ignored_flag(!*HAS_NODE),
    ]
}

/// Tests that are named after their functions.
macro_rules! under_both {
    ($($test:ident),* $(,)?) => {
        Vec::from_iter([$($crate::support::both(stringify!($test), $test)),*].into_iter().flatten())
    };
}

macro_rules! under_mini_node {
    ($($test:ident),* $(,)?) => { vec![$($crate::support::trial(stringify!($test), $test)),*] };
}

pub(crate) use {under_both, under_mini_node};

pub fn in_package(path: &str) -> PathBuf {
    Path::new(PACKAGE).join(path)
}

pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A child that is killed if the test fails.
pub struct Process(pub Child);

impl Process {
    pub fn wait(&mut self) -> std::process::ExitStatus {
        eventually("the exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!((self.status, &*self.stderr), (Some(0), ""), "after printing {}", self.stdout);
        self.stdout
    }

    #[track_caller]
    pub fn assert_failure(&self, pieces: &[&str]) {
        assert_eq!(self.status, Some(1), "{self:?}");
        assert!(pieces.iter().all(|piece| self.stderr.contains(piece)), "{pieces:?} in {self:?}");
    }
}

pub fn finish(command: &mut Command, input: &str) -> Outcome {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = Process(piped.spawn().unwrap());
    let stdout = read_in_background(process.0.stdout.take().unwrap());
    let stderr = read_in_background(process.0.stderr.take().unwrap());
    process.0.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let status = process.wait().code();
    Outcome { status, stdout: stdout.iter().collect(), stderr: stderr.iter().collect() }
}

fn read_in_background(output: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        let (mut output, mut line) = (BufReader::new(output), String::new());
        while output.read_line(&mut line).unwrap() > 0 {
            let _ = sender.send(std::mem::take(&mut line));
        }
    });
    lines
}

impl Runtime {
    pub fn command(self) -> Command {
        let mut command = Command::new(match self {
            Self::Mini => env!("CARGO_BIN_EXE_mini-node"),
            Self::Node => "node",
        });
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// Saves `files`, and runs the first.
    pub fn run(self, files: &[(&str, &str)]) -> Outcome {
        let folder = folder_with(files);
        finish(self.command().current_dir(&folder).arg(files[0].0), "")
    }

    /// Starts a program that takes its address, and says where it listens.
    pub fn serve(self, program: &Path, more: &[&str]) -> Server {
        let mut command = self.command();
        command.arg(program).arg("127.0.0.1:0").args(more).stdout(Stdio::piped());
        let mut process = Process(command.spawn().unwrap());
        let lines = read_in_background(process.0.stdout.take().unwrap());
        let mut server = Server { process, lines, address: String::new() };
        server.address = server.next_line().strip_prefix("listening on ").unwrap().to_owned();
        server
    }
}

pub struct Server {
    pub process: Process,
    pub address: String,
    lines: Receiver<String>,
}

impl Server {
    pub fn next_line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).unwrap().trim_end().to_owned()
    }
}

pub fn connect(address: &str) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Sends an HTTP/1.0 request, whose reply is never chunked and ends with the connection.
pub fn ask(address: &str, path: &str) -> TcpStream {
    let mut stream = connect(address);
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream
}

pub fn read_all(stream: TcpStream) -> String {
    std::io::read_to_string(stream).unwrap()
}

/// The reply's status, type and body.
pub fn reply(stream: TcpStream) -> String {
    let whole = read_all(stream);
    let (head, body) = whole.split_once("\r\n\r\n").unwrap();
    let kind = head.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap_or("-");
    format!("{} {kind} {body}", head.split(' ').nth(1).unwrap())
}
