use serde_json::json;

use crate::support::Site;

fn empty(mut site: Site) -> Site {
    if let Some(server) = site.database.clone() {
        site.move_to(server);
    }
    site
}

pub fn version_1_opens_whole_and_unchanged(site: Site) {
    let site = empty(site);
    site.sql(match site.database {
        Some(_) => include_str!("../fixtures/version-1.mysql.sql"),
        None => include_str!("../fixtures/version-1.sqlite.sql"),
    });
    let before = site.dump();
    assert!(before.concat().contains("the first, café"), "{before:?}");
    assert_eq!(site.start().all().len(), 2);
    assert!(site.run(&["migrate"]).unwrap().contains("nothing to do"));
    let app = site.start();
    let expected = [
        json!({ "id": 4, "content": "nul\0🌊\r\n", "created_at": "2026-01-01T00:00:01.250Z" }),
        json!({ "id": 1, "content": "It's the first, café", "created_at": "2026-01-01T00:00:00.000Z" }),
    ];
    assert_eq!(app.all(), expected);
    assert_eq!(app.show(4).json, expected[0]);
    assert_eq!(site.dump(), before);
    assert_eq!(app.add("the fifth was deleted"), 6);
}

pub fn a_rollback_asks_before_it_drops_comments(mut site: Site) {
    site.run(&["migrate"]).unwrap();
    assert!(site.run(&["rollback"]).unwrap().contains("from version 1 to 0"));
    assert!(site.run(&["rollback"]).unwrap().contains("nothing to do"));
    assert!(site.run(&["migrate"]).unwrap().contains("from version 0 to 1"));
    assert!(site.run(&["migrate"]).unwrap().contains("nothing to do"));

    let id = site.start().add("precious");
    site.refuses(&["rollback"], "--drop-comments");
    let app = site.start();
    site.warm(&app, id);
    drop(app);
    site.run(&["rollback", "--drop-comments"]).unwrap();
    site.run(&["migrate"]).unwrap();
    let app = site.start();
    assert_eq!((app.all().len(), app.show(id).status), (0, 404));
}

pub fn ids_are_never_given_out_twice(site: Site) {
    let add_and_delete = || {
        let app = site.start();
        let id = app.add("the newest");
        assert_eq!(app.delete(id).status, 204);
        id
    };
    let (first, after_restart) = (add_and_delete(), add_and_delete());
    for command in ["rollback", "migrate", "rollback", "migrate"] {
        site.run(&[command]).unwrap();
    }
    assert!(first < after_restart && after_restart < add_and_delete());
}

pub fn a_newer_format_is_left_alone(site: Site) {
    site.start().add("from the future");
    site.sql("UPDATE comments_format SET version = 99");
    for arguments in [&[][..], &["migrate"], &["rollback", "--drop-comments"]] {
        site.refuses(arguments, "newer release");
    }
    site.sql("UPDATE comments_format SET version = 1");
    assert_eq!(site.start().all().len(), 1);
}

pub fn a_table_that_is_not_ours_is_left_alone(site: Site) {
    let site = empty(site);
    site.sql("CREATE TABLE comments (theirs TEXT)");
    site.refuses(&["migrate"], "already exists");
    assert!(site.run(&["rollback", "--drop-comments"]).unwrap().contains("nothing to do"));
    site.sql("INSERT INTO comments (theirs) VALUES ('still here')");
}

pub fn mysql_is_migrated_only_when_asked(site: Site) {
    let site = empty(site);
    site.refuses(&[], "comments migrate");
    let at_once = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| site.run(&["migrate"]).unwrap()))
            .map(|run| run.join().unwrap())
    });
    assert_eq!(at_once.iter().filter(|said| said.contains("from version 0")).count(), 1);
    assert_eq!(site.start().add("first"), 1);
}

pub fn a_step_that_was_cut_short_can_be_run_again(site: Site) {
    let up = include_str!("../../migrations/mysql/1.up.sql");
    let down = include_str!("../../migrations/mysql/1.down.sql");
    let mut newest = site.start().add("dropped");
    for (script, is_up) in [(down, false), (up, true)] {
        for cut in script.match_indices(';').map(|(at, _)| at) {
            site.run(&["rollback", "--drop-comments"]).unwrap();
            if !is_up {
                site.run(&["migrate"]).unwrap();
            }
            site.sql(&script[..cut]);
            site.run(&["migrate"]).unwrap();
            let app = site.start();
            assert_eq!(app.all().len(), 0, "{}", &script[..cut]);
            assert!(std::mem::replace(&mut newest, app.add("later")) < newest);
        }
    }
}
