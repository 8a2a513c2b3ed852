//! The real program, with real clients and, where it is installed, a real Redis.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Instant;

use libtest_mimic::Arguments;
use redis_link::testing::{PATIENCE, Process, Redis, trial};
use tungstenite::client::IntoClientRequest;

const PROGRAM: &str = env!("CARGO_BIN_EXE_chat-rooms");

fn main() {
    let trials = vec![
        trial("rooms_and_commands", rooms_and_commands),
        trial("browsers_and_terminals_share_rooms_and_text_stays_text", browsers_and_terminals),
        trial("a_password_is_checked", password),
        trial("login_and_idleness_time_out", timeouts),
        trial("a_bad_setting_is_one_line", bad_settings),
        trial("two_processes_outlast_a_redis_restart (needs redis-server)", redis_restart)
            .with_ignored_flag(!Redis::is_installed()),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

struct Chat {
    _process: Process,
    terminals: String,
    browsers: String,
}

impl Chat {
    fn start(options: &[&str]) -> Self {
        let mut command = Command::new(PROGRAM);
        command
            .arg("127.0.0.1:0")
            .args(options)
            .env_clear()
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = Process(command.spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
        let mut after =
            |prefix| lines.next().unwrap().unwrap().strip_prefix(prefix).unwrap().to_owned();
        Self {
            terminals: after("listening on "),
            browsers: after("browsers: http://"),
            _process: process,
        }
    }

    fn connect(&self) -> User {
        let stream = TcpStream::connect(&self.terminals).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut user = User(BufReader::new(stream));
        assert_eq!(user.next(), "Nickname?");
        user
    }

    fn log_in(&self, nickname: &str) -> User {
        let mut user = self.connect();
        user.say(nickname).skip_to("* You are in lobby.");
        user
    }
}

struct User(BufReader<TcpStream>);

impl User {
    fn say(&mut self, line: &str) -> &mut Self {
        self.0.get_mut().write_all(format!("{line}\r\n").as_bytes()).unwrap();
        self
    }

    fn next(&mut self) -> String {
        (&mut self.0).lines().next().map_or("(closed)".to_owned(), Result::unwrap)
    }

    fn skip_to(&mut self, start: &str) -> String {
        loop {
            let line = self.next();
            if line.starts_with(start) {
                return line;
            }
            assert_ne!(line, "(closed)", "while waiting for {start}");
        }
    }

    fn ask_who_until(&mut self, expected: &str) {
        let started = Instant::now();
        while self.say("/who").skip_to("* In ") != expected {
            assert!(started.elapsed() < PATIENCE, "never {expected}");
        }
    }
}

fn rooms_and_commands() {
    let chat = Chat::start(&[]);
    let (mut ebb, mut other) = (chat.log_in("ebb"), chat.connect());
    assert_eq!(other.say(" EBB ").next(), "* EBB is taken.");
    assert!(other.say("two words").skip_to("* A nickname").contains("1 to 20"));
    other.say("flöde").skip_to("* You are in");
    assert_eq!(ebb.next(), "* flöde has joined.");
    assert_eq!(ebb.say("hello").say("/who").next(), "* In lobby: ebb, flöde");
    assert_eq!(other.next(), "<ebb> hello");

    assert_eq!(other.say("/JOIN #Reef").next(), "* You are in reef.");
    assert_eq!(ebb.next(), "* flöde has left.");
    assert_eq!(ebb.say("not for the reef").say("/rooms").next(), "* Rooms: lobby (1), reef (1)");
    assert!(other.say("/nonsense").next().starts_with("* Commands"));
    assert_eq!([other.say("/quit").next(), other.next()], ["* Goodbye.", "(closed)"]);

    let mut again = chat.log_in("flöde");
    (0..60).for_each(|n| _ = again.say(&n.to_string()));
    (0..60).for_each(|n| assert_eq!(ebb.skip_to("<"), format!("<flöde> {n}")));
    assert!(again.say(&"x".repeat(3000)).next().contains("limit of 2048"));
    assert_eq!(ebb.next(), "* flöde has left.");
}

fn browsers_and_terminals() {
    let chat = Chat::start(&[]);
    let open = |origin: &str| {
        let mut request = format!("ws://{}/socket", chat.browsers).into_client_request().unwrap();
        request.headers_mut().insert("Origin", origin.parse().unwrap());
        let stream = TcpStream::connect(&chat.browsers).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        tungstenite::client(request, stream).ok()
    };
    assert!(open("http://elsewhere.test").is_none());
    let (mut terminal, (mut browser, _)) =
        (chat.log_in("ebb"), open(&format!("http://{}", chat.browsers)).unwrap());
    browser.send("page".into()).unwrap();
    browser.send("\x1b[2J\u{9b}a\r\n<ebb> \u{202e}b\x07".into()).unwrap();
    assert_eq!(terminal.skip_to("<"), "<page> [2Ja  <ebb> b");
    terminal.say("<b>hi</b>");
    let said = std::iter::repeat_with(|| browser.read().unwrap().to_string())
        .filter(|line| line.starts_with('<'));
    assert_eq!(said.take(2).collect::<Vec<_>>(), ["<page> [2Ja  <ebb> b", "<ebb> <b>hi</b>"]);
    drop(browser);
    assert_eq!(terminal.next(), "* page has left.");
}

fn password() {
    let mut hashing = Command::new(PROGRAM)
        .arg("--hash-password")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    hashing.stdin.take().unwrap().write_all(b"spring tide\r\n").unwrap();
    let chat = Chat::start(&[
        "--password-hash",
        str::from_utf8(&hashing.wait_with_output().unwrap().stdout).unwrap(),
    ]);

    let mut guesser = chat.connect();
    guesser.say("guess").say("a").say("b").say("c").say("spring tide").skip_to("* Too many wrong");
    assert_eq!(guesser.next(), "(closed)");
    assert_eq!(
        chat.connect().say("ebb").say("wrong").say("spring tide").say("/who").skip_to("* In"),
        "* In lobby: ebb"
    );
}

fn timeouts() {
    let (hasty_login, hasty_idle) =
        (Chat::start(&["--login-timeout", "0.05"]), Chat::start(&["--idle-timeout", "0.05"]));
    for (mut user, farewell) in [
        (hasty_login.connect(), "* You took too long to log in."),
        (hasty_idle.log_in("ebb"), "* You have been silent for too long."),
    ] {
        assert_eq!([user.next(), user.next()], [farewell, "(closed)"]);
    }
}

fn bad_settings() {
    for (option, value, cause) in [
        ("--redis", "http://:secret@host", "Redis URL"),
        ("--password-hash", "secret", "--hash-password"),
        ("--web", "nowhere", "nowhere"),
    ] {
        let output = Command::new(PROGRAM)
            .args(["127.0.0.1:0", option, value])
            .env_clear()
            .output()
            .unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1)
                && complaint.lines().count() == 1
                && complaint.contains(cause)
                && !complaint.contains("secret"),
            "{complaint}"
        );
    }
}

fn redis_restart() {
    let mut redis = Redis::start(Some("p@ss"));
    let url = format!("redis://:p%40ss@localhost:{}", redis.port);
    let (first, second) = (Chat::start(&["--redis", &url]), Chat::start(&["--redis", &url]));
    let (mut ebb, mut flow) = (first.log_in("ebb"), second.log_in("flow"));
    let mut talk_across = |ebb: &mut User, everyone: &str, word: &str| {
        ebb.ask_who_until(everyone);
        flow.ask_who_until(everyone);
        ebb.say(word);
        assert_eq!(flow.skip_to("<"), format!("<ebb> {word}"));
        flow.say(word);
        assert_eq!(ebb.skip_to("<"), format!("<flow> {word}"));
    };
    talk_across(&mut ebb, "* In lobby: ebb, flow", "before");
    assert_eq!(second.connect().say("ebb").next(), "* ebb is taken.");

    redis.kill();
    let (mut neap, _spring) = (first.log_in("neap"), second.log_in("spring"));
    neap.say("during");
    assert_eq!(ebb.skip_to("<"), "<neap> during");

    redis.restart();
    talk_across(&mut ebb, "* In lobby: ebb, flow, neap, spring", "after");
}
