use std::fs;
use std::net::TcpListener;

use comments::settings::{Backend, Settings, parse_file};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{Engine, Proxy, Site};

const EXAMPLE: &str = include_str!("../../config/example.env");

fn with_file(contents: &[u8]) -> Site {
    let site = Site::sqlite();
    fs::create_dir(site.folder.path().join("config")).unwrap();
    fs::write(site.folder.path().join("config/.env"), contents).unwrap();
    site
}

pub fn partial_and_wrong_settings_are_named() {
    for (file, cause) in [
        (&b"DB_HOST=127.0.0.1\nDB_USERNAME=u\nDB_PASSWORD=secret"[..], "also set DB_NAME"),
        (b"DB_PORT=1", "also set DB_HOST, DB_USERNAME, DB_PASSWORD, DB_NAME"),
        (b"REDIS_HOST=127.0.0.1", "REDIS_HOST is set"),
        (b"DB_HOST=\nDB_USERNAME=u\nDB_PASSWORD=\nDB_NAME=n", "DB_HOST is empty"),
        (b"DB_HOST=127.0.0.1\nDB_PORT=x\nDB_USERNAME=u\nDB_PASSWORD=\nDB_NAME=n", "DB_PORT must"),
        (b"\ndb_host=127.0.0.1", "line 2: db_host is not one of"),
        (b"DB_PASSWORD=my secret", "line 1: write DB_PASSWORD=value"),
        (b"DB_PASSWORD=\"secret", "line 1: write DB_PASSWORD=value"),
        (b"DB_PASSWORD=secret\xE9", "not UTF-8"),
    ] {
        let site = with_file(file);
        site.refuses(&[], cause);
        assert!(!site.folder.path().join("comments.db").exists());
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    Site::sqlite().set("APP_PORT", taken.local_addr().unwrap().port()).refuses(&[], "APP_PORT");
    Site::sqlite().set("APP_PORT", "70000").refuses(&[], "APP_PORT must");
}

pub fn the_file_is_read_as_people_save_it() {
    let clean = parse_file(EXAMPLE.as_bytes()).unwrap();
    let settings = Settings::from_variables(&clean).unwrap();
    assert!(
        matches!(settings.backend, Backend::Mysql { mysql, .. } if mysql.password == "change me")
    );

    let windows = format!("\u{FEFF}{}", EXAMPLE.replace('\n', "\r\n"));
    for variant in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        EXAMPLE.replace('\n', "\r").into(),
        EXAMPLE.replace('\n', " \n   \n  ").into(),
        EXAMPLE.replace('"', "'").replace("=comments", "=\"comments\"").into(),
        EXAMPLE.replace('=', " = ").replace('\n', " \t\n").into(),
        EXAMPLE.replace("\nDB_", "\nexport DB_").replace("3306", "3306 # it's usual").into(),
    ] {
        assert_eq!(parse_file(&variant).unwrap(), clean);
    }
    assert_eq!(parse_file(b"DB_PASSWORD=pa$$w#rd").unwrap()["DB_PASSWORD"], "pa$$w#rd");
}

pub fn the_environment_overrides_the_file() {
    let mut site = with_file(b"\xEF\xBB\xBFAPP_PORT=\"wrong\"\r\n");
    assert_eq!(site.start().get("/comments").status, 200);
    site.variables.clear();
    site.refuses(&[], "APP_PORT must");
}

pub fn any_password_survives_quoting() {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&"[ -~é🌊]{0,20}", |password| {
        let line =
            format!("DB_PASSWORD=\"{}\"\r\n", password.replace('\\', r"\\").replace('"', "\\\""));
        assert_eq!(parse_file(line.as_bytes()).unwrap()["DB_PASSWORD"], password);
        Ok(())
    });
    outcome.unwrap();
}

pub fn a_server_that_reuses_ids_is_refused(engine: &'static Engine) {
    let mut site = Site::sqlite();
    site.move_to(engine.shared());
    for arguments in [&[][..], &["migrate"], &["rollback"]] {
        site.refuses(arguments, "8 or later is needed");
    }
    assert!(site.dump().is_empty());
}

pub fn wrong_mysql_settings_are_named(mut site: Site) {
    let right = site.variables.clone();
    let silent = Proxy::to(right["DB_PORT"].parse().unwrap());
    silent.hang();
    for (name, value) in
        [("DB_PASSWORD", "secret"), ("DB_NAME", "absent"), ("DB_PORT", &silent.port.to_string())]
    {
        site.set(name, value).refuses(&[], name);
        site.variables = right.clone();
    }
    // MySQL refuses an unknown user in one of several ways, which it picks by the name.
    for number in 0..20 {
        site.set("DB_USERNAME", format!("stranger{number}")).refuses(&[], "check DB_USERNAME");
    }
    site.variables = right;
    assert!(!site.folder.path().join("comments.db").exists());
    let app = site.set("DB_HOST", "localhost").set("REDIS_HOST", "localhost").start();
    site.warm(&app, app.add("by name"));
}
