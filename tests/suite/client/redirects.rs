use tidewheel::http::{self, Client, ClientOptions};

use super::{text_of, url_of};
use crate::support::TestLoop;

/// Redirects as its query says, or else describes the request.
fn server() -> String {
    let server = http::create_async_server(|req, res| async move {
        let body = String::from_utf8(req.bytes().await?)?;
        match req.query_param("status") {
            Some(status) => res
                .status(status.parse()?)
                .header("Location", &*req.query_param("to").unwrap_or(req.target().into()))
                .end("moved"),
            None => {
                let fields = ["authorization", "cookie", "content-type", "x-other"]
                    .map(|name| req.header(name).unwrap_or("-"));
                res.end(format!("{} {} {body} {}", req.method(), req.path(), fields.concat()));
            }
        }
        Ok(())
    });
    url_of(server.listen("127.0.0.1:0").unwrap())
}

#[test]
fn a_redirect_changes_the_method_and_the_fields_as_it_should() {
    let (event_loop, here, elsewhere) = (TestLoop::new(), server(), server());
    for (method, status, to, expected) in [
        ("POST", 301, "../c", "GET /c  AC-X"),
        ("POST", 302, "c", "GET /a/c  AC-X"),
        ("PUT", 303, "/", "GET /  AC-X"),
        ("PUT", 302, "/", "PUT / body ACTX"),
        ("POST", 307, "/", "POST / body ACTX"),
        ("POST", 308, &elsewhere, "POST / body --TX"),
        ("POST", 300, "/", "moved"),
    ] {
        let request = http::request(method, format!("{here}/a/b?status={status}&to={to}"));
        request
            .header("Authorization", "A")
            .header("Cookie", "C")
            .header("Content-Type", "T")
            .header("X-Other", "X");
        assert_eq!(
            event_loop.wait(text_of(request.send("body"))).unwrap(),
            expected,
            "{method} {status}"
        );
    }
    assert_eq!(
        event_loop.wait(http::fetch(format!("{here}/?status=302&to=/new"))).unwrap().url(),
        format!("{here}/new")
    );
}

#[test]
fn a_redirect_that_cannot_be_followed_is_an_error() {
    let (event_loop, here) = (TestLoop::new(), server());
    let streamed = http::request("POST", format!("{here}/?status=307&to=/"));
    streamed.write("once only");
    for (response, cause) in [
        (http::fetch(format!("{here}/?status=302")), "there have been 20"),
        (http::fetch(format!("{here}/?status=302&to=file:///etc/hosts")), "must begin with http"),
        (streamed.send(""), "streamed body"),
    ] {
        assert!(event_loop.wait(response).unwrap_err().to_string().contains(cause), "{cause}");
    }
    let literal = Client::new(ClientOptions { max_redirects: 0, ..Default::default() });
    assert_eq!(
        event_loop.wait(literal.fetch(format!("{here}/?status=302"))).unwrap().status(),
        302
    );
}
