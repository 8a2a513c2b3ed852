//! Runs the example programs, which `cargo test` builds beside the tests.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, ChildStderr, Command, Stdio};

pub fn example_command(name: &str) -> Command {
    let tests = std::env::current_exe().unwrap();
    let program = tests.ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(
        program.with_extension(std::env::consts::EXE_EXTENSION).exists(),
        "run `cargo build --examples --all-features` first"
    );
    Command::new(program)
}

/// An example server on a free port. It is ended when this is dropped.
pub struct Example {
    pub process: Child,
    pub address: Option<SocketAddr>,
    stdout: BufReader<std::process::ChildStdout>,
    stderr: BufReader<ChildStderr>,
}

impl Example {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        Self::from_command(example_command(name).arg("127.0.0.1:0").args(arguments))
    }

    pub fn from_command(command: &mut Command) -> Self {
        let mut process = command
            .env_remove("RUST_LOG")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdout, stderr) = (process.stdout.take().unwrap(), process.stderr.take().unwrap());
        let mut example = Self {
            process,
            address: None,
            stdout: BufReader::new(stdout),
            stderr: BufReader::new(stderr),
        };
        let first_line = example.next_output_line();
        example.address =
            Some(first_line.strip_prefix("listening on ").expect(&first_line).parse().unwrap());
        example
    }

    pub fn next_output_line(&mut self) -> String {
        (&mut self.stdout).lines().next().expect("its output has ended").unwrap()
    }

    pub fn next_log_line(&mut self) -> String {
        (&mut self.stderr).lines().next().expect("its log has ended").unwrap()
    }

    /// Ends it, and returns what is left of its log.
    pub fn stop(mut self) -> Vec<String> {
        self.process.kill().unwrap();
        (&mut self.stderr).lines().map(Result::unwrap).collect()
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
