//! The real program, called by grpcurl. The tests show as ignored where that is not installed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use libtest_mimic::{Arguments, Trial};

/// A child that does not outlive its test.
struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(piped.spawn().unwrap())
    }

    fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }

    fn send(&mut self, text: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{text}").unwrap();
    }

    /// Waits for its end, and returns what it has complained of, on one line.
    fn errors(&mut self) -> String {
        let text = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

/// Starts a call, whose messages are then sent to grpcurl's input. Also returns the replies' values.
fn open(address: &str, method: &str) -> (Process, impl Iterator<Item = i32> + use<>) {
    let mut command = Command::new("grpcurl");
    command.args(["-plaintext", "-emit-defaults", "-max-time", "60", "-proto", "numbers.proto"]);
    let mut grpcurl =
        Process::start(command.args(["-d", "@", address, &format!("numbers.Numbers/{method}")]));
    let value_in = |line: String| line.split_once("\"value\": ")?.1.parse().ok();
    let values = grpcurl.lines().filter_map(value_in);
    (grpcurl, values)
}

/// Makes a whole call, and returns the replies' values and the error.
fn call(address: &str, method: &str, messages: &str) -> (Vec<i32>, String) {
    let (mut grpcurl, values) = open(address, method);
    grpcurl.send(messages);
    drop(grpcurl.0.stdin.take());
    (values.collect(), grpcurl.errors())
}

fn a_unary_call_is_answered(address: &str) {
    assert_eq!(call(address, "Divide", r#"{"dividend": 42, "divisor": 6}"#), (vec![7], "".into()));
}

fn an_early_error_is_a_trailers_only_reply(address: &str) {
    let error = "ERROR: Code: InvalidArgument Message: cannot divide 1 by 0";
    assert_eq!(call(address, "Divide", r#"{"dividend": 1}"#), (vec![], error.into()));
}

fn the_server_streams(address: &str) {
    assert_eq!(call(address, "CountDown", r#"{"value": 3}"#), (vec![3, 2, 1], "".into()));
    assert_eq!(call(address, "CountDown", "{}"), (vec![], "".into()));
}

fn the_client_streams(address: &str) {
    assert_eq!(call(address, "Sum", &r#"{"value": 2}"#.repeat(20_000)), (vec![40_000], "".into()));
    assert_eq!(call(address, "Sum", ""), (vec![0], "".into()));
}

fn each_message_is_answered_before_the_next_is_sent(address: &str) {
    let (mut grpcurl, mut totals) = open(address, "RunningTotal");
    for total in [5, 10, 15] {
        grpcurl.send(r#"{"value": 5}"#);
        assert_eq!(totals.next(), Some(total));
    }
    drop(grpcurl.0.stdin.take());
    assert_eq!((totals.next(), grpcurl.errors()), (None, "".into()));
}

fn a_late_error_comes_in_the_trailers(address: &str) {
    let error = "ERROR: Code: OutOfRange Message: the total is too large";
    let messages = r#"{"value": 2147483647} {"value": 1} {"value": -9}"#;
    assert_eq!(call(address, "RunningTotal", messages), (vec![i32::MAX], error.into()));
}

fn callers_may_leave_in_the_middle(address: &str) {
    for method in ["CountDown", "RunningTotal"] {
        let (mut grpcurl, mut values) = open(address, method);
        grpcurl.send(r#"{"value": 1000}"#);
        if method == "CountDown" {
            drop(grpcurl.0.stdin.take());
        }
        assert_eq!(values.next(), Some(1000));
    }
    a_unary_call_is_answered(address);
}

fn with_a_server(test: fn(&str)) {
    let mut server =
        Process::start(Command::new(env!("CARGO_BIN_EXE_grpc-example")).arg("127.0.0.1:0"));
    test(server.lines().next().unwrap().strip_prefix("listening on ").unwrap());
    server.0.kill().unwrap();
    assert_eq!(server.errors(), "", "the server has logged something");
}

fn main() {
    macro_rules! trials {
        ($($test:ident),*) => {
            [$(Trial::test(stringify!($test), || {
                with_a_server($test);
                Ok(())
            })),*]
        };
    }
    let trials = trials![
        a_unary_call_is_answered,
        an_early_error_is_a_trailers_only_reply,
        the_server_streams,
        the_client_streams,
        each_message_is_answered_before_the_next_is_sent,
        a_late_error_comes_in_the_trailers,
        callers_may_leave_in_the_middle
    ];
    let is_missing = Command::new("grpcurl").arg("-version").output().is_err();
    let trials = trials.map(|trial| trial.with_ignored_flag(is_missing));
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}
