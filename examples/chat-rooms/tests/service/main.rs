//! The real program, with real clients and, where it is installed, a real Redis.

mod cluster;
mod support;

use std::io::{Read, Write};
use std::net::Shutdown;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use libtest_mimic::Arguments;
use redis_link::testing::{Redis, trial};
use serde_json::json;
use support::{Chat, PROGRAM};

fn main() {
    let mut trials = vec![
        trial("rooms_and_commands", rooms_and_commands),
        trial("browsers_and_terminals_share_rooms_and_text_stays_text", browsers_and_terminals),
        trial("a_message_out_of_place_reaches_no_room", messages_out_of_place),
        trial("nobody_can_pose_as_another", posing),
        trial("a_script_that_half_closes_gets_its_answers", half_close),
        trial("a_fast_sender_waits_and_loses_nothing", pace),
        trial("a_password_is_checked", password),
        trial("login_and_idleness_time_out", timeouts),
        trial("a_bad_setting_is_one_line", bad_settings),
    ];
    trials.extend(cluster::TESTS.iter().map(|(name, test)| {
        trial(&format!("{name} (needs redis-server)"), test)
            .with_ignored_flag(!Redis::is_installed())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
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
    assert_eq!(ebb.next(), "* flöde has joined.");
    assert!(again.say(&"x".repeat(3000)).next().contains("limit of 2048"));
    assert_eq!(ebb.next(), "* flöde has left.");
}

fn browsers_and_terminals() {
    let chat = Chat::start(&[]);
    assert!(chat.open_page(Some("http://elsewhere.test")).is_none());
    let (mut terminal, mut page) = (chat.log_in("ebb"), chat.open_page(None).unwrap());
    page.send(json!({"type": "login", "nickname": "page"}));
    page.send(json!({"type": "line", "text": "\x1b[2J\u{9b}a\r\n<ebb> \u{202e}b\x07"}));
    assert_eq!(terminal.skip_to("<"), "<page> [2Ja  <ebb> b");
    terminal.say("<b>hi</b>");
    for (nickname, text) in [("page", "[2Ja  <ebb> b"), ("ebb", "<b>hi</b>")] {
        assert_eq!(
            page.skip_to("said"),
            json!({"type": "said", "nickname": nickname, "text": text})
        );
    }
    drop(page);
    assert_eq!(terminal.next(), "* page has left.");
}

fn messages_out_of_place() {
    let chat = Chat::start(&[]);
    let mut witness = chat.log_in("ebb");
    let mut early = chat.open_page(None).unwrap();
    early.send(json!({"type": "line", "text": "secret"}));
    assert_eq!(early.skip_to("farewell")["reason"]["kind"], "bad_input");

    let login = json!({"type": "login", "nickname": "page", "password": "secret"});
    for wrong in [login.clone(), json!("secret"), json!({"type": "line", "text": "x".repeat(2049)})]
    {
        let mut page = chat.open_page(None).unwrap();
        page.send(login.clone()).send(wrong);
        assert_eq!(page.skip_to("farewell")["reason"]["kind"], "bad_input");
        assert_eq!([witness.next(), witness.next()], ["* page has joined.", "* page has left."]);
    }
}

fn posing() {
    let chat = Chat::start(&[]);
    let (mut pop, mut forger) = (chat.log_in("pop"), chat.connect());
    for (nickname, refusal) in [("p\u{43e}p", "mix"), ("\u{3164}", "1 to 20"), ("рор", "is taken")]
    {
        assert!(forger.say(nickname).next().contains(refusal), "{nickname}");
        assert_eq!(forger.next(), "Nickname?");
    }
    forger.say("लक्ष्मी").say(&format!("ok{}<alice> hi", " ".repeat(200)));
    assert_eq!(pop.skip_to("<"), "<लक्ष्मी> ok    <alice> hi");
}

fn half_close() {
    let chat = Chat::start(&[]);
    let (mut script, mut answers) = (chat.connect(), String::new());
    script.say("ebb").0.get_mut().write_all(b"/who").unwrap();
    script.0.get_ref().shutdown(Shutdown::Write).unwrap();
    script.0.read_to_string(&mut answers).unwrap();
    assert!(answers.ends_with("* You are in lobby.\r\n* In lobby: ebb\r\n"), "{answers}");
}

fn pace() {
    let (chat, started) = (Chat::start(&[]), Instant::now());
    let (mut reader, mut flooder) = (chat.log_in("ebb"), chat.log_in("flood"));
    (0..110).for_each(|n| _ = flooder.say(&n.to_string()));
    (0..110).for_each(|n| assert_eq!(reader.skip_to("<"), format!("<flood> {n}")));
    assert!(started.elapsed() >= Duration::from_secs(2));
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

    let mut told = chat.connect();
    assert!(told.say("ebb").next().contains("terminal shows the password"));
    assert_eq!(told.next(), "Password?");

    let mut page = chat.open_page(None).unwrap();
    page.send(json!({"type": "login", "nickname": "page", "password": "wrong"}));
    assert_eq!(page.skip_to("farewell")["reason"]["kind"], "wrong_password");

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
