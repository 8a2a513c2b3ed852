//! Reaching MySQL and Redis over TLS. The certificates are for `localhost` alone.

use std::fs;

use crate::support::{Database, PASSWORD, Redis, Site, write_certificates};

/// Logs in with an account that the server refuses without TLS, which proves that TLS is in use.
fn require_tls(site: &mut Site) {
    let name = site.variables["DB_NAME"].clone();
    site.sql(&format!(
        "CREATE USER {name}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' REQUIRE SSL;\n\
         GRANT ALL ON {name}.* TO {name}@'127.0.0.1'"
    ));
    site.set("DB_USERNAME", name).set("DB_HOST", "localhost");
}

fn trust_the_database(site: &mut Site) -> &mut Site {
    site.set("DB_TLS_CA", site.database().ca_file().display())
}

fn move_to_a_redis_with_tls(site: &mut Site) {
    *site.redis() = Redis::start_with_tls(Some("r3dis"));
    let (port, ca_file) = (site.redis().tls_port.unwrap(), site.redis().ca_file());
    site.set("REDIS_HOST", "localhost").set("REDIS_PORT", port);
    site.set("REDIS_TLS", "true").set("REDIS_TLS_CA", ca_file.display());
}

pub fn both_servers_are_reached_over_tls(mut site: Site) {
    require_tls(&mut site);
    site.refuses(&[], "DB_TLS");
    trust_the_database(&mut site);
    move_to_a_redis_with_tls(&mut site);
    site.run(&["rollback"]).unwrap();
    site.run(&["migrate"]).unwrap();

    let (app, text) = (site.start(), "🌊".repeat(10_000));
    for _ in 0..2 {
        let id = app.add(&text);
        site.warm(&app, id);
        assert_eq!(app.show(id).json["content"], text);
        assert_eq!([app.delete(id).status, app.show(id).status], [204, 404]);
        site.redis().restart();
    }
}

pub fn a_database_that_is_not_trusted_is_refused(mut site: Site) {
    site.set("DB_HOST", "localhost").set("DB_TLS", "true").refuses(&[], "check DB_TLS_CA");
    write_certificates(site.folder.path());
    site.set("DB_TLS_CA", "ca.pem").refuses(&[], "check DB_TLS_CA");
    trust_the_database(&mut site).run(&["migrate"]).unwrap();
    site.set("DB_HOST", "127.0.0.1").refuses(&[], "certificate is for DB_HOST");
}

pub fn a_database_that_differs_about_tls_is_named(mut site: Site) {
    let server = Database::start(site.database().engine);
    site.move_to(server.clone()).set("DB_HOST", "localhost");
    site.sql("SET GLOBAL require_secure_transport = ON");
    site.refuses(&["migrate"], "DB_TLS");
    trust_the_database(&mut site).run(&["migrate"]).unwrap();

    // Nor does a running instance fall back to plain text.
    let app = site.start();
    server.restart_with(&["--loose-skip-ssl", "--loose-tls-version="]);
    app.post("in the clear").is_error(503, "unavailable");
    app.has_logged("it offers no TLS; check DB_TLS");
    server.restart();
    assert_eq!(app.add("encrypted"), 1);
}

pub fn a_redis_that_is_not_trusted_is_not_used(mut site: Site) {
    move_to_a_redis_with_tls(&mut site);
    write_certificates(site.folder.path());
    let (right, plain_port) = (site.variables.clone(), site.redis().port.to_string());
    for (name, value, cause) in [
        ("REDIS_TLS_CA", "ca.pem", "certificate"),
        ("REDIS_HOST", "127.0.0.1", "certificate"),
        ("REDIS_PORT", &plain_port, "REDIS_TLS"),
    ] {
        let app = site.set(name, value).start();
        app.has_logged(cause);
        let id = app.add("uncached");
        assert_eq!([app.show(id).status, app.delete(id).status], [200, 503]);
        assert!(site.in_redis(id).is_none());
        site.variables = right.clone();
    }
}

pub fn wrong_tls_settings_are_named() {
    for name in ["DB_TLS", "REDIS_TLS"] {
        let (mut site, authority) = (Site::sqlite(), format!("{name}_CA"));
        site.set(name, "true").refuses(&[], "also set DB_HOST");
        site.set("DB_HOST", "127.0.0.1").set("DB_USERNAME", "u");
        site.set("DB_PASSWORD", "").set("DB_NAME", "n");
        site.set(name, "perhaps").refuses(&[], &format!("{name} must be true or false"));
        site.set(name, "false").set(&authority, "ca.pem");
        site.refuses(&[], &format!("{name} must be true"));
        site.set(name, "TRUE").refuses(&[], &format!("check {authority}"));
        fs::write(site.folder.path().join("ca.pem"), "no certificate").unwrap();
        site.refuses(&[], &format!("check {authority}"));
    }
}
