use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidewheel::http;

use super::{client_of, post_head};
use crate::support::{Peer, TestLoop, logged};

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Tides {
    heights: Vec<u8>,
}

fn echo_server() -> http::Server {
    let server = http::create_async_server(|req, res| async move {
        res.json(&req.json::<Tides>().await?);
        Ok(())
    });
    server.listen("127.0.0.1:0").unwrap()
}

#[test]
fn a_body_is_read_as_people_send_it_and_a_bad_one_is_a_400_that_names_the_place() {
    let event_loop = TestLoop::new();
    let mut client = Peer::connect(&event_loop, echo_server().local_addr());
    let mut post = |fields, body: &str| client.send(post_head(body.len(), fields) + body).reply();
    let reply = post("", "\u{feff}{\r\n \"heights\": [1, 2]\r\n}\r\n");
    assert_eq!(
        (reply.header("content-type"), reply.text()),
        (Some("application/json"), r#"{"heights":[1,2]}"#)
    );
    for (body, place) in [
        (r#"{"heights": [1, "high"]}"#, "in `heights[1]`: invalid type"),
        ("{\n\"heights\": [1,]}", "line 2 column"),
        ("{}", "missing field `heights`"),
        (r#"{"heights": []} and more"#, "trailing characters"),
        ("", "EOF"),
        (&format!("{{\"heights\": {}", "[".repeat(100_000)), "invalid"),
    ] {
        let reply = post("", body);
        assert!(reply.status == 400 && reply.text().contains(place), "{}", reply.text());
    }
    assert_eq!(logged("the handler failed"), 0);

    let good = r#"{"heights": []}"#;
    assert_eq!(post("Origin: https://elsewhere\r\nContent-Type: text/plain\r\n", good).status, 415);
    assert_eq!(
        post("Origin: https://a\r\nContent-Type: Application/JSON; charset=utf-8\r\n", good).status,
        200
    );
    assert_eq!(post("Origin: http://test\r\n", good).status, 200);
    assert_eq!(post("Origin: https://a\r\nSec-Fetch-Site: same-origin\r\n", good).status, 200);
}

#[test]
fn a_value_that_json_cannot_express_is_a_logged_500() {
    let event_loop = TestLoop::new();
    let mut client = client_of(&event_loop, |_, res| res.json(&BTreeMap::from([((1, 2), 3)])));
    assert_eq!((client.get("/").status, logged("key must be a string")), (500, 1));
}

#[test]
#[cfg(feature = "fetch")]
fn the_client_sends_and_reads_it() {
    let event_loop = TestLoop::new();
    let url = format!("http://{}/", echo_server().local_addr().unwrap());
    let tides = Tides { heights: vec![7] };
    let response = event_loop.wait(http::request("POST", &url).send_json(&tides)).unwrap();
    assert_eq!(event_loop.wait(response.json::<Tides>()).unwrap(), tides);

    let response = event_loop.wait(http::request("POST", &url).send_json("odd")).unwrap();
    let error = event_loop.wait(response.json::<Tides>()).unwrap_err().to_string();
    assert!(error.starts_with("the status was 400: invalid JSON"), "{error}");
    let sent = http::request("POST", &url).send_json(&BTreeMap::from([((1, 2), 3)]));
    assert_eq!(event_loop.wait(sent).unwrap_err().kind(), std::io::ErrorKind::InvalidInput);
}
