//! Several processes and a real Redis.

use redis_link::testing::Redis;

use crate::support::{Chat, User};

pub const TESTS: &[(&str, fn())] = &[
    ("everyone_is_told_when_redis_goes_and_returns", redis_restart),
    ("everyone_is_told_when_redis_refuses", redis_refuses),
    ("everyone_is_told_when_a_process_dies_and_returns", process_dies),
    ("a_nickname_given_out_twice_stays_with_the_first", nickname_twice),
    ("redis_is_reached_over_tls", over_tls),
    #[cfg(unix)]
    ("a_process_that_shuts_down_takes_its_users_with_it", shutdown),
];

const CUT_OFF: &str = "* This server is cut off";
const LINKED: &str = "* This server is linked again";
const MET: &str = "* In touch with another server";

fn start_chat(redis: &Redis) -> Chat {
    Chat::start(&["--redis", &format!("redis://:p%40ss@localhost:{}", redis.port)])
}

/// Two processes, with `ebb` on the first and `flow` on the second.
fn start() -> (Redis, [Chat; 2], [User; 2]) {
    let redis = Redis::start(Some("p@ss"));
    let chats = [start_chat(&redis), start_chat(&redis)];
    let mut users = [chats[0].log_in("ebb"), chats[1].log_in("flow")];
    talk_across(&mut users, "ebb, flow");
    (redis, chats, users)
}

fn talk_across([ebb, flow]: &mut [User; 2], everyone: &str) {
    ebb.ask_who_until(&format!("* In lobby: {everyone}"));
    flow.ask_who_until(&format!("* In lobby: {everyone}"));
    ebb.say("there?");
    assert_eq!(flow.skip_to("<"), "<ebb> there?");
    flow.say("here");
    assert_eq!(ebb.skip_to("<"), "<flow> here");
}

fn expect_all_told(users: &mut [User], notice: &str) {
    users.iter_mut().for_each(|user| _ = user.skip_to(notice));
}

fn redis_restart() {
    let (mut redis, [first, second], mut users) = start();
    assert_eq!(second.connect().say("ebb").next(), "* ebb is taken.");

    redis.kill();
    expect_all_told(&mut users, CUT_OFF);
    assert_eq!(users[0].say("/who").next(), "* In lobby: ebb");
    let mut latecomer = first.log_in("neap");
    assert!(latecomer.next().starts_with(CUT_OFF));
    latecomer.say("during");
    assert_eq!(users[0].skip_to("<"), "<neap> during");

    redis.restart();
    expect_all_told(&mut users, LINKED);
    expect_all_told(&mut users, MET);
    talk_across(&mut users, "ebb, flow, neap");
}

fn redis_refuses() {
    let (redis, _chats, mut users) = start();
    redis.ask(&["ACL", "SETUSER", "default", "-publish"]);
    expect_all_told(&mut users, CUT_OFF);
    redis.ask(&["ACL", "SETUSER", "default", "+publish"]);
    expect_all_told(&mut users, LINKED);
    talk_across(&mut users, "ebb, flow");
}

fn process_dies() {
    let (redis, [_first, second], [mut ebb, _]) = start();
    drop(second);
    ebb.skip_to("* Lost touch with another server, which had 1 user.");
    assert_eq!(ebb.say("/who").next(), "* In lobby: ebb");

    let second = start_chat(&redis);
    ebb.skip_to(MET);
    talk_across(&mut [ebb, second.log_in("flow")], "ebb, flow");
}

fn nickname_twice() {
    let (mut redis, [first, second], mut users) = start();
    redis.kill();
    expect_all_told(&mut users, CUT_OFF);
    let (mut earlier, mut later) = (first.log_in("neap"), second.log_in("NEAP"));
    redis.restart();
    later.skip_to("* Someone on another server had that nickname first.");
    assert_eq!(later.next(), "(closed)");
    earlier.ask_who_until("* In lobby: ebb, flow, neap");
}

fn over_tls() {
    let redis = Redis::start_with_tls(None);
    let (url, ca_file) =
        (format!("rediss://localhost:{}", redis.tls_port.unwrap()), redis.ca_file());
    let start = || Chat::start(&["--redis", &url, "--redis-ca", ca_file.to_str().unwrap()]);
    let (first, second) = (start(), start());
    talk_across(&mut [first.log_in("ebb"), second.log_in("flow")], "ebb, flow");
}

#[cfg(unix)]
fn shutdown() {
    let (_redis, [_first, mut second], [mut ebb, mut flow]) = start();
    let signal = format!("kill -TERM {}", second.process.0.id());
    assert!(std::process::Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    assert_eq!([flow.next(), flow.next()], ["* The server is shutting down.", "(closed)"]);
    assert_eq!(ebb.next(), "* flow has left.");
    assert!(second.process.0.wait().unwrap().success());
}
