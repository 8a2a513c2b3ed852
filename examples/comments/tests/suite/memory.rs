//! What clients that do not read can make the program hold. It reads `/proc`, and so needs Linux.

use std::io::Write;
use std::net::TcpStream;

use comments::MEMORY_BUDGET;
use redis_link::testing::{PATIENCE, wait_until};

use crate::support::{App, Site};

/// The program itself, the pages that are being made, and what the allocator keeps.
const OVERHEAD: usize = 128 * 1024 * 1024;

/// Has all the clients ask at once for the largest page. Returns them as their replies begin.
fn ask_and_do_not_read(app: &App, clients: usize) -> Vec<TcpStream> {
    let ask = |_| {
        let mut stream = TcpStream::connect(&app.address).unwrap();
        stream.write_all(b"GET /comments?limit=100 HTTP/1.0\r\n\r\n").unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    };
    let streams = Vec::from_iter((0..clients).map(ask));
    // One that has been closed for the budget may have been reset.
    streams.iter().for_each(|stream| _ = stream.peek(&mut [0]));
    streams
}

fn peak_bytes(app: &App) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", app.process.0.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

fn serving_a_page_of(site: &mut Site, character: &str) -> App {
    let app = site.set("RUST_LOG", "info,access=debug").start();
    (0..100).for_each(|_| _ = app.add(&character.repeat(10_000)));
    app
}

fn is_within_the_budget_and_serves(app: &App) {
    let peak = peak_bytes(app);
    assert!(peak < MEMORY_BUDGET + OVERHEAD, "it held {} MiB", peak >> 20);
    wait_until("it serves others", || app.show(1).status == 200);
}

/// JSON takes six bytes for this character, which makes a page more than the kernel will hold.
pub fn four_hundred_unread_pages_stay_within_the_budget() {
    let mut site = Site::sqlite();
    let app = serving_a_page_of(&mut site, "\u{1}");
    // Those that come in turn all get their page, 480 MB together. Of a crowd, some may get 503.
    let _in_turn = Vec::from_iter((0..80).map(|_| ask_and_do_not_read(&app, 1)));
    let _crowd = ask_and_do_not_read(&app, 320);
    is_within_the_budget_and_serves(&app);
    app.has_logged("cut off: the server's memory budget");
}

/// Here the database's threads could outrun the loop, with pages that no budget counts yet.
pub fn four_hundred_pages_at_once_stay_within_the_budget(mut site: Site) {
    let app = serving_a_page_of(&mut site, "🌊");
    let _crowd = ask_and_do_not_read(&app, 400);
    is_within_the_budget_and_serves(&app);
}
