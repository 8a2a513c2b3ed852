//! Each server goes away in two ways: it refuses connections, or it takes them and says nothing.
//! A reply that came at all came from the program's own timeouts, since a hang here has no end.

use std::io::Write;
use std::net::TcpStream;

use redis_link::testing::wait_until;

use crate::support::{App, Database, Reply, Site};

fn goes_on_without_redis(app: &App, id: i64) {
    assert_eq!(app.show(id).status, 200);
    assert_eq!(app.show(app.add("during")).json["content"], "during");
    app.delete(id).is_error(503, "nothing was deleted");
    app.graphql(&format!("mutation {{ removeComment(id: {id}) {{ id }} }}")).is_error(503, "cache");
    assert_eq!(app.all().last().unwrap()["id"], id);
}

fn uses_redis_again(site: &mut Site, app: &App, id: i64) {
    site.warm(app, app.add("after"));
    assert_eq!([app.delete(id).status, app.show(id).status], [204, 404]);
}

pub fn redis_refuses(mut site: Site) {
    let app = site.start();
    let id = app.add("before");
    site.warm(&app, id);
    site.redis().kill();
    goes_on_without_redis(&app, id);
    goes_on_without_redis(&site.start(), id);
    site.redis().restart();
    uses_redis_again(&mut site, &app, id);
}

pub fn redis_hangs(mut site: Site) {
    let (app, proxy) = site.start_behind_proxy("REDIS_PORT");
    let id = app.add("before");
    site.warm(&app, id);
    proxy.hang();
    goes_on_without_redis(&app, id);
    proxy.release();
    uses_redis_again(&mut site, &app, id);
}

pub fn redis_fails_in_the_middle_of_a_delete(mut site: Site) {
    let (app, proxy) = site.start_behind_proxy("REDIS_PORT");
    let id = app.add("before");
    proxy.hang_at("DEL", 1);
    app.delete(id).is_error(503, "not complete");
    assert!(app.all().is_empty());
    assert_eq!(app.delete(id).status, 503, "a 404 would vouch for an eviction");
    proxy.release();
    wait_until("the delete is confirmed", || app.delete(id).status == 404);
}

pub fn redis_refuses_writes(mut site: Site) {
    let app = site.start();
    let id = app.add("before");
    for round in 1..=2 {
        site.redis().ask(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
        goes_on_without_redis(&app, id);
        for failure in ["caching in Redis is failing", "each delete needs, is failing: NOREPLICAS"]
        {
            assert_eq!(app.log().matches(failure).count(), round, "{}", app.log());
        }
        site.redis().ask(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
        let other = app.add("to delete");
        uses_redis_again(&mut site, &app, other);
        assert_eq!(app.log().matches("is working again").count(), 2 * round, "{}", app.log());
    }
    assert_eq!(app.log().matches("ERROR").count(), 4, "{}", app.log());
}

/// It still deletes, and those successes must not make the log tell of each refusal anew.
pub fn redis_is_full(mut site: Site) {
    let app = site.start();
    site.redis().ask(&["CONFIG", "SET", "maxmemory", "1"]);
    for _ in 0..3 {
        let id = app.add("uncached");
        assert_eq!([app.show(id).status, app.delete(id).status], [200, 204]);
    }
    app.has_logged("caching in Redis is failing: OOM");
    assert_eq!(app.log().matches("ERROR").count(), 1, "{}", app.log());
}

/// Comment 1 is cached, and comment 2 is not.
fn prepare_for_mysql_to_fail(site: &mut Site, app: &App) {
    site.warm(app, app.add("cached"));
    app.add("stored");
}

/// More requests than there are connections, all at once.
fn answers_503_without_mysql(app: &App) {
    let post = ("POST /comments", r#"{"content": "during"}"#);
    let query = ("POST /graphql", r#"{"query": "{ a: comment { id } b: comment { id } }"}"#);
    let requests =
        [post, query, ("GET /comments", ""), ("GET /comments/2", ""), ("DELETE /comments/3", "")];
    let streams = requests.repeat(6).into_iter().map(|(line, body)| {
        let (mut stream, length) = (TcpStream::connect(&app.address).unwrap(), body.len());
        write!(stream, "{line} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
        stream
    });
    let streams: Vec<_> = streams.collect();
    assert_eq!(app.show(1).json["content"], "cached");
    for stream in streams {
        let reply = Reply::read(stream).unwrap();
        reply.is_error(503, "the database is");
        assert!(reply.head.contains("Retry-After"));
    }
}

pub fn mysql_refuses(mut site: Site) {
    let server = Database::start(site.database().engine);
    site.move_to(server.clone()).run(&["migrate"]).unwrap();
    let app = site.start();
    prepare_for_mysql_to_fail(&mut site, &app);
    server.kill();
    answers_503_without_mysql(&app);
    server.restart();
    assert_eq!(app.show(2).json["content"], "stored");
    assert_eq!(app.delete(2).status, 204);

    // A restart that no request saw fails none, and does not bring a deleted id back into use.
    server.restart();
    assert!(app.add("after") > 2);
}

pub fn mysql_hangs(mut site: Site) {
    let (app, proxy) = site.start_behind_proxy("DB_PORT");
    prepare_for_mysql_to_fail(&mut site, &app);
    proxy.hang();
    answers_503_without_mysql(&app);
    proxy.release();
    wait_until("it has recovered", || app.show(2).status == 200);
    app.add("after");
}

pub fn a_full_queue_refuses_the_excess(mut site: Site) {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (app, proxy) = site.start_behind_proxy("DB_PORT");
    proxy.hang();
    // Connecting comes first, so that no request has timed out before the last is in.
    let mut streams: Vec<_> =
        (0..1100).map(|_| TcpStream::connect(&app.address).unwrap()).collect();
    for stream in &mut streams {
        stream.write_all(b"GET /comments HTTP/1.0\r\n\r\n").unwrap();
    }
    let replies: Vec<_> = streams.into_iter().map(|stream| Reply::read(stream).unwrap()).collect();
    assert!(replies.iter().all(|reply| reply.status == 503));
    assert!(replies.iter().any(|reply| reply.text.contains("busy")));
    proxy.release();
    wait_until("it has recovered", || app.get("/comments").status == 200);
}
