//! The `web_service` example, as a client sees it.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Example, MIB, Peer, TestLoop, pattern};

fn post(path: &str, media_type: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("POST {path} HTTP/1.1\r\nHost: a\r\nContent-Type: {media_type}\r\n");
    [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn upload(name: &str, contents: &[u8]) -> Vec<u8> {
    let start =
        format!("--b\r\nContent-Disposition: form-data; name=f; filename=\"{name}\"\r\n\r\n");
    let form = [start.as_bytes(), contents, b"\r\n--b--\r\n"].concat();
    post("/uploads", "multipart/form-data; boundary=b", &form)
}

fn start() -> (Example, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Example::start("web_service", &[folder.path().to_str().unwrap()]), folder)
}

#[test]
fn notes_go_in_and_out_as_json_and_each_request_is_logged_with_its_id() {
    let (event_loop, (mut example, _folder)) = (TestLoop::new(), start());
    let mut client = Peer::connect(&event_loop, example.address);
    let created = client.send(post("/notes", "application/json", br#"{"text": "high"}"#)).reply();
    assert_eq!((created.status, created.header("x-request-id")), (201, Some("1")));
    assert_eq!(client.get(created.header("location").unwrap()).text(), r#"{"text":"high"}"#);
    assert_eq!((client.get("/notes/7").status, client.get("/notes/x").status), (404, 404));
    let refused = client.send(post("/notes", "application/json", br#"{"text": 7}"#)).reply();
    assert!(refused.status == 400 && refused.text().contains("in `text`"), "{}", refused.text());
    assert_eq!(client.send(post("/notes", "application/json", &[b' '; 5000])).reply().status, 413);
    for expected in
        ["#1 POST /notes 201 15 bytes", "#2 GET /notes/0 200 15 bytes", "#3 GET /notes/7 404"]
    {
        assert!(example.next_log_line().contains(expected));
    }
}

#[test]
fn an_upload_is_stored_whole_or_not_at_all_and_is_served_in_a_sandbox() {
    let (event_loop, (mut example, folder)) = (TestLoop::new(), start());
    let connect = || Peer::connect(&event_loop, example.address);
    let stored = || std::fs::read_dir(folder.path().join(".uploads")).unwrap().count();
    let mut client = connect();
    assert_eq!(client.send(upload("../.a.bin", &pattern(3 * MIB))).reply().text(), r#"["a.bin"]"#);
    let fetched = client.get("/uploads/a.bin");
    assert!(fetched.body == pattern(3 * MIB));
    assert_eq!(fetched.header("content-security-policy"), Some("sandbox"));
    assert_eq!(
        (client.get("/.uploads/a.bin").status, client.get("/%75ploads/a.bin").status),
        (404, 404)
    );
    assert_eq!(client.send(upload("a.bin", b"again")).reply().status, 409);
    assert_eq!(connect().send(post("/uploads", "text/plain", b"no form")).reply().status, 400);

    let mut quitter = connect();
    quitter.send(&upload("half.bin", &pattern(MIB))[..MIB / 2]);
    event_loop.until(|| stored() == 2);
    quitter.reset();
    event_loop.until(|| stored() == 1);
    assert!(example.next_log_line().ends_with("#1 stored \"a.bin\""));
    assert!(!example.stop().iter().any(|line| line.contains("ERROR")));
}

#[test]
fn pages_are_compressed_and_a_stop_waits_for_the_request_in_flight() {
    let (event_loop, (mut example, folder)) = (TestLoop::new(), start());
    std::fs::write(folder.path().join("index.html"), "<p>tide</p>".repeat(20_000)).unwrap();
    let mut client = Peer::connect(&event_loop, example.address);
    let page = client.send("GET / HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n").reply();
    assert!(page.header("content-encoding") == Some("gzip") && page.body.len() < 5000);

    let request = post("/notes", "application/json", br#"{"text": "last"}"#);
    let (most, rest) = request.split_at(request.len() - 1);
    client.send(most);
    kill_process(Pid::from_child(&example.process), Signal::TERM).unwrap();
    event_loop.until(|| std::net::TcpStream::connect(example.address.unwrap()).is_err());
    assert_eq!(client.send(rest).reply().status, 201);
    drop(client);
    assert!(example.process.wait().unwrap().success());
}
