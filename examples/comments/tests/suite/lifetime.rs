use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use comments::settings::{Backend, Settings};
use redis_link::testing::{PATIENCE, wait_until};
use tidewheel::{EventLoop, spawn_blocking};

use crate::support::{Reply, Site};

pub fn kill_9_loses_no_acknowledged_comment(site: Site) {
    let acknowledged = Mutex::new(Vec::new());
    for round in 1..=3 {
        let app = site.start();
        let address = app.address.clone();
        thread::scope(|scope| {
            for writer in 0..4 {
                let (address, acknowledged) = (&address, &acknowledged);
                scope.spawn(move || {
                    for n in 0.. {
                        let body = format!(r#"{{"content": "{round} {writer} {n}"}}"#);
                        match Reply::fetch(address, "POST /comments", "", body.as_bytes()) {
                            Ok(reply) if reply.status == 201 => {
                                acknowledged.lock().unwrap().push(reply.json)
                            }
                            _ => return,
                        }
                    }
                });
            }
            wait_until("comments were made", || acknowledged.lock().unwrap().len() >= round * 40);
            drop(app);
        });
    }
    let stored = site.start().all();
    for comment in acknowledged.into_inner().unwrap() {
        assert!(stored.contains(&comment), "{comment} is lost");
    }
}

pub fn ctrl_c_finishes_the_request_in_flight(site: Site) {
    let mut app = site.start();
    let (mut stream, body) = (TcpStream::connect(&app.address).unwrap(), r#"{"content":"late"}"#);
    let head = "POST /comments HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n";
    write!(stream, "{head}Content-Length: {}\r\n\r\n", body.len()).unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    let interrupt = format!("kill -INT {}", app.process.0.id());
    assert!(Command::new("/bin/sh").args(["-c", &interrupt]).status().unwrap().success());
    wait_until("it stopped listening", || TcpStream::connect(&app.address).is_err());
    stream.write_all(body.as_bytes()).unwrap();
    assert_eq!(Reply::read(stream).unwrap().status, 201);
    wait_until("it exited", || app.process.0.try_wait().unwrap().is_some());
    assert!(app.process.0.wait().unwrap().success());
    assert_eq!(site.start().show(1).json["content"], "late");
}

pub fn closing_leaves_no_handle_open(site: Site) {
    let mut settings = Settings::from_variables(&site.variables).unwrap();
    if let Backend::Sqlite(path) = &mut settings.backend {
        *path = site.folder.path().join(&path);
    }
    let event_loop = EventLoop::new().unwrap();
    let server = event_loop.block_on(comments::serve(settings)).unwrap().unwrap();
    let address = server.local_addr().unwrap().to_string();
    let body = br#"{"content": "x", "query": "{ comment(id: 1) { id } }"}"#;
    let client = spawn_blocking(move || {
        ["POST /comments", "GET /comments/1", "POST /graphql", "DELETE /comments/1"]
            .map(|line| Reply::fetch(&address, line, "", body).unwrap().status)
    });
    assert_eq!(event_loop.block_on(client).unwrap().unwrap(), [201, 200, 200, 204]);
    server.close();
    event_loop.run_within(PATIENCE).unwrap();
    let handles = tidewheel::inspect::handles();
    assert!(handles.is_empty(), "{handles}");
}

pub fn a_sqlite_file_has_one_server() {
    let site = Site::sqlite();
    let _first = site.start();
    site.refuses(&[], "in use by another");
    site.refuses(&["rollback", "--drop-comments"], "in use by another");
}
