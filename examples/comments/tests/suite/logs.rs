use std::io::Write;
use std::net::TcpStream;

use crate::support::Site;

pub fn requests_are_logged_when_that_is_asked_for() {
    let mut site = Site::sqlite();
    let quiet = site.start();
    quiet.show(quiet.add("unlogged") + 1).is_error(404, "no comment");
    assert_eq!(quiet.log().lines().count(), 1, "{}", quiet.log());
    drop(quiet);

    let app = site.set("RUST_LOG", "info,access=debug").start();
    let length = app.get("/comments?limit=1").text.len();
    app.has_logged(&format!("#1 GET /comments?limit=1 200, {length} bytes in "));
    site.sql("DROP TABLE comments");
    app.show(1).is_error(503, "unavailable");
    app.has_logged("ERROR #2 reading from the database is failing: no such table");
    app.has_logged("#2 GET /comments/1 503");
}

pub fn reads_do_not_hide_that_writes_fail() {
    let site = Site::sqlite();
    let app = site.start();
    site.sql("CREATE TRIGGER full BEFORE INSERT ON comments BEGIN SELECT RAISE(FAIL, 'full'); END");
    for _ in 0..2 {
        assert_eq!([app.post("refused").status, app.get("/comments").status], [503, 200]);
    }
    let log = app.log();
    assert_eq!(log.matches("writing to the database is failing: full").count(), 1, "{log}");
    assert!(!log.contains("working again"), "{log}");
}

pub fn a_client_that_leaves_is_no_error() {
    let mut site = Site::sqlite();
    let app = site.set("RUST_LOG", "info,access=debug").start();
    let mut stream = TcpStream::connect(&app.address).unwrap();
    let head = "POST /comments HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n";
    write!(stream, "{head}Content-Length: 100\r\n\r\n").unwrap();
    stream.peek(&mut [0]).unwrap();
    drop(stream); // With bytes unread, that is a reset.
    app.has_logged("POST /comments 499");
    app.get("/nowhere");
    app.has_logged("GET /nowhere 404");
    assert!(!app.log().contains("ERROR"), "{}", app.log());
}
