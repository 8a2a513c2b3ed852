//! Requests as people write them. `real_peers` makes the same ones with Node's fetch.

use tidewheel::http;

use super::{OK, Scripted, text_of};
use crate::support::TestLoop;

type Row = (&'static str, &'static str, &'static [(&'static str, &'static str)], &'static str);

/// A method, what follows the host, fields, and a line that the head must then have.
pub const TABLE: [Row; 11] = [
    ("post", "", &[], "POST / HTTP/1.1"),
    ("Delete", "?a", &[], "DELETE /?a HTTP/1.1"),
    ("PROPFIND", "/", &[], "PROPFIND / HTTP/1.1"),
    ("put", "/", &[], "Content-Length: 0"),
    ("GET", "/ü b?ü b#c", &[], "GET /%C3%BC%20b?%C3%BC%20b HTTP/1.1"),
    ("GET", "/%FC/%zz/a%2Fb", &[], "GET /%FC/%zz/a%2Fb HTTP/1.1"),
    ("GET", "//a/./b/../c?d[]=|", &[], "GET //a/c?d[]=| HTTP/1.1"),
    ("GET", "/", &[("X-Token", " from a file\n")], "X-Token: from a file"),
    ("GET", "/", &[("X-Empty", "")], "X-Empty: "),
    ("GET", "/", &[("Cookie", "a=1"), ("Cookie", "b=2")], "Cookie: a=1; b=2"),
    ("GET", "/", &[("Range", "bytes=1-")], "Accept-Encoding: identity"),
];

/// A `Location`, and the target that it leads to from `/a/b?c`.
pub const LOCATIONS: [(&[u8], &str); 5] = [
    (b"/m\xFCde?\xFC", "/m%FCde?%FC"),
    ("/müde".as_bytes(), "/m%C3%BCde"),
    (b"/a b%20c", "/a%20b%20c"),
    (b"?d#e", "/a/b?d"),
    (b"../../d", "/d"),
];

pub fn redirect_to(location: impl AsRef<[u8]>) -> Vec<u8> {
    [b"HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: ", location.as_ref(), b"\r\n\r\n"]
        .concat()
}

#[test]
fn each_goes_out_as_a_server_expects() {
    let event_loop = TestLoop::new();
    for (method, rest, fields, expected) in TABLE {
        let server = Scripted::new(&event_loop);
        let request = http::request(method, format!("{}{rest}", server.url));
        fields.iter().for_each(|(name, value)| _ = request.header(name, value));
        let (_response, (_, head)) = (request.send(""), server.accept());
        assert!(head.lines().any(|line| line == expected), "{expected}: {head}");
    }
}

#[test]
fn a_location_keeps_its_bytes() {
    let event_loop = TestLoop::new();
    for (location, target) in LOCATIONS {
        let server = Scripted::new(&event_loop);
        let _response = http::fetch(format!("{}/a/b?c", server.url));
        server.accept().0.send(redirect_to(location));
        assert_eq!(server.accept().1.split(' ').nth(1), Some(target));
    }
}

#[test]
fn credentials_in_a_url_go_to_its_origin_and_nowhere_else() {
    let event_loop = TestLoop::new();
    let (here, elsewhere) = (Scripted::new(&event_loop), Scripted::new(&event_loop));
    let with = |credentials: &str, url: &str| url.replace("//", &format!("//{credentials}@"));
    let response = http::fetch(with("m%40e:sécret", &here.url));
    for (server, authorization, reply) in [
        (&here, Some("bUBlOnPDqWNyZXQ="), redirect_to("/again")),
        (&here, Some("bUBlOnPDqWNyZXQ="), redirect_to(&elsewhere.url)),
        (&elsewhere, None, redirect_to(with("token", &here.url))),
        (&here, Some("dG9rZW46"), OK.replace("1.1", "1.0").into()),
    ] {
        let (mut peer, head) = server.accept();
        assert_eq!(
            head.lines().find_map(|line| line.strip_prefix("Authorization: Basic ")),
            authorization
        );
        assert!(!head.contains('@'), "{head}");
        peer.send(reply);
    }
    assert_eq!(event_loop.wait(response).unwrap().url(), format!("{}/", here.url));

    let request = http::request("GET", with("me:secret", &here.url));
    let text = text_of(request.header("Authorization", "Bearer mine").send(""));
    let (_, head) = here.accept();
    assert!(head.contains("Bearer mine") && !head.contains("Basic"), "{head}");
    let error = event_loop.wait(text).unwrap_err().to_string();
    assert!(error.contains(&here.url) && !error.contains("secret"), "{error}");
}
