use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::support::{Reply, Site};

pub fn a_comment_is_made_read_listed_and_deleted(site: Site) {
    let app = site.start();
    assert_eq!(app.get("/comments").json, json!({ "comments": [], "next_cursor": null }));
    let earliest = jiff::Timestamp::now().as_millisecond();
    let made = app.send("POST /comments/", r#"{"content": "first"}"#);
    let created_at = made.json["created_at"].as_str().unwrap();
    assert_eq!(made.status, 201);
    assert_eq!(made.json, json!({ "id": 1, "content": "first", "created_at": created_at }));
    let time = created_at.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    assert!((earliest..=jiff::Timestamp::now().as_millisecond()).contains(&time));
    assert!(made.head.contains("Location: /comments/1\r\n") && made.head.contains("no-store"));

    for target in ["/comments/1", "/comments/1/"] {
        assert_eq!(app.get(target).json, made.json);
    }
    assert_eq!(app.get("/comments/").json["comments"], json!([made.json]));
    let head = app.send("HEAD /comments/1", "");
    assert_eq!((head.status, &*head.text), (200, ""));

    assert_eq!(app.send("DELETE /comments/1/", "").status, 204);
    app.show(1).is_error(404, "no comment 1");
    app.delete(1).is_error(404, "no comment 1");
    assert!(app.all().is_empty());
}

pub fn pages_hold_still_while_comments_come_and_go(site: Site) {
    let app = site.start();
    (1..=25).for_each(|n| _ = app.add(&n.to_string()));
    let page = |query: &str| {
        let page = app.get(&format!("/comments{query}")).json;
        let ids = page["comments"].as_array().unwrap().iter().map(|it| it["id"].as_i64().unwrap());
        (ids.collect::<Vec<_>>(), page["next_cursor"].as_i64())
    };
    assert_eq!(page(""), ((6..=25).rev().collect(), Some(6)));
    app.add("newer");
    [6, 4].into_iter().for_each(|id| assert_eq!(app.delete(id).status, 204));
    assert_eq!(page("?cursor=6&limit=2"), (vec![5, 3], Some(3)));
    assert_eq!(page("?cursor=3&limit=2"), (vec![2, 1], None));
    assert_eq!(page("?cursor=1"), (vec![], None));
}

pub fn any_text_comes_back_as_it_was_sent(mut site: Site) {
    let app = site.start();
    for text in [
        "a\0b\0",
        "🌊 𠮷 \u{10FFFF} \u{FFFF} e\u{301} é \u{202E}שלום",
        "\u{FEFF} padded \r\n\t ",
        "'); DROP TABLE comments; -- \\' \" ? %s",
        "\r\n$3\r\nDEL\r\n<script>alert(1)</script>",
        "007",
        &"🌊".repeat(10_000),
    ] {
        let id = app.add(text);
        assert_eq!(app.show(id).json["content"], text);
        site.warm(&app, id);
        assert_eq!(app.show(id).json["content"], text);
        assert_eq!(app.all()[0]["content"], text);
        let found = app.graphql(&format!("{{ comment(id: {id}) {{ content }} }}"));
        assert_eq!(found.json["data"]["comment"][0]["content"], text);
    }
}

pub fn bodies_are_read_as_people_save_them(site: Site) {
    let app = site.start();
    let utf16 = "\u{FEFF}{\"content\":\"é🌊\"}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for body in [
        "\u{FEFF}{\r\n\t\"content\": \"é🌊\"\r\n}\r\n".into(),
        r#"{"id": 7, "content": "\u00e9\ud83c\udf0a"}"#.into(),
        utf16,
    ] {
        let (body, fields): (Vec<u8>, _) =
            (body, "Content-Type: application/x-www-form-urlencoded\r\n");
        let reply = Reply::fetch(&app.address, "POST /comments", fields, &body).unwrap();
        assert_eq!(reply.json["content"], "é🌊");
    }
    let escaped = format!(r#"{{"content": "{}"}}"#, r"\ud83c\udf0a".repeat(10_000));
    assert_eq!(app.send("POST /comments", escaped).status, 201);
}

pub fn bad_requests_name_their_cause(site: Site) {
    let app = site.start();
    for (body, status, cause) in [
        (&b""[..], 400, "not JSON"),
        (b"{'content': 'x'}", 400, "line 1 column 2"),
        (b"content=x", 400, "not JSON"),
        (br#"{"content": "\ud83c"}"#, 400, "not JSON"),
        (b"{\"content\": \"caf\xE9\"}", 400, "not UTF-8"),
        (br#"["x"]"#, 400, "JSON object"),
        (br#"{"text": "x"}"#, 400, "\"content\""),
        (br#"{"content": 5}"#, 400, "string"),
        (br#"{"content": ""}"#, 400, "empty"),
        (br#"{"content": " \n"}"#, 400, "empty"),
        (&[b'['; 100_000], 400, "recursion"),
        (&[b' '; 200_000], 413, "limit of 131072 bytes"),
    ] {
        app.send("POST /comments", body).is_error(status, cause);
    }
    app.post(&"x".repeat(10_001)).is_error(413, "limit is 10000");
    let mut stream = TcpStream::connect(&app.address).unwrap();
    let head = "POST /comments HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n";
    stream.write_all(format!("{head}FFFFFF\r\n{}", " ".repeat(140_000)).as_bytes()).unwrap();
    Reply::read(stream).unwrap().is_error(413, "limit");

    for id in ["0", "-1", "1.5", "abc", "1/2", "1%20OR%201", "9223372036854775808"] {
        app.get(&format!("/comments/{id}")).is_error(400, "the id must");
        app.send(&format!("DELETE /comments/{id}"), "").is_error(400, "the id must");
        app.get(&format!("/comments?cursor={id}")).is_error(400, "the cursor must");
    }
    app.show(i64::MAX).is_error(404, "no comment");
    app.get("/comments?limit=101").is_error(400, "from 1 to 100");
    app.get("/nowhere").is_error(404, "no such path");
    app.send("PUT /comments/1", "").is_error(405, "DELETE");
    app.send("DELETE /comments/", "").is_error(405, "POST");
    assert!(app.all().is_empty());
}

pub fn other_sites_are_refused(mut site: Site) {
    let body = br#"{"content": "x", "query": "mutation { addComment(content: \"x\") { id } }"}"#;
    let app = site.start();
    let post = |line, fields: &str| Reply::fetch(&app.address, line, fields, body).unwrap();
    for line in ["POST /comments", "POST /graphql", "DELETE /comments/1"] {
        for fields in [
            "Origin: http://elsewhere.test\r\n",
            "Origin: null\r\n",
            "Sec-Fetch-Site: same-site\r\n",
        ] {
            post(line, fields).is_error(403, "other sites");
        }
    }
    post("GET /comments", "Host: rebound.test\r\n").is_error(403, "APP_HOST");
    assert!(app.all().is_empty());
    assert_eq!(post("POST /comments", &format!("Origin: http://{}\r\n", app.address)).status, 201);
    assert_eq!(post("POST /comments", "Sec-Fetch-Site: same-origin\r\n").status, 201);

    drop(app);
    let app = site.set("APP_HOST", "127.0.0.1").start();
    let named = Reply::fetch(&app.address, "GET /comments", "Host: comments.test\r\n", b"");
    assert_eq!(named.unwrap().status, 200);
}
