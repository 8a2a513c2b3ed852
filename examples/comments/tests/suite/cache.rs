use std::thread;
use std::time::Duration;

use comments::cache::{Cache, LIFETIME, Lease, Lookup, MAX_BYTES};
use redis_link::Frame;
use redis_link::testing::wait_until;
use tidewheel::EventLoop;

use crate::support::Site;

pub fn reads_are_cached_and_lists_are_not(mut site: Site) {
    let app = site.start();
    let (read, unread) = (app.add("old"), app.add("old"));
    site.warm(&app, read);
    assert_eq!(app.show(3).status, 404);
    site.sql("UPDATE comments SET content = 'new'");
    assert_eq!(app.show(read).json["content"], "old");
    let by_graphql = app.graphql("{ comment(id: 1) { content } }");
    assert_eq!(by_graphql.json["data"]["comment"][0]["content"], "old");
    assert_eq!(app.show(unread).json["content"], "new");
    assert_eq!(app.all()[1]["content"], "new");
    assert_eq!(app.show(app.add("an absence is not cached")).status, 200);
}

pub fn a_repeated_delete_evicts_again(mut site: Site) {
    let app = site.start();
    let id = app.add("half deleted");
    site.warm(&app, id);
    site.sql("DELETE FROM comments");
    assert_eq!(app.show(id).status, 200);
    assert_eq!(app.delete(id).status, 404);
    assert_eq!(app.show(id).status, 404);
}

pub fn no_read_after_a_delete_finds_the_comment(site: Site) {
    let app = site.start();
    for _ in 0..25 {
        let id = app.add("contested");
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| app.show(id));
            }
            let deletes =
                [(); 2].map(|()| scope.spawn(|| [app.delete(id).status, app.show(id).status]));
            let mut statuses = deletes.map(|delete| delete.join().unwrap());
            statuses.sort_unstable();
            assert_eq!(statuses, [[204, 404], [404, 404]]);
        });
        assert_eq!(app.show(id).status, 404);
    }
}

pub fn two_instances_agree(mut site: Site) {
    let (first, second) = (site.start(), site.start());
    let (id, other) = (first.add("from the first"), second.add("from the second"));
    assert_eq!((first.all().len(), first.all()), (2, second.all()));
    site.warm(&first, id);
    site.sql("UPDATE comments SET content = 'changed'");
    assert_eq!(second.show(id).json["content"], "from the first");
    site.warm(&second, other);
    assert_eq!([second.delete(id).status, first.delete(other).status], [204, 204]);
    assert_eq!([first.show(id).status, second.show(other).status], [404, 404]);
}

pub fn entries_in_redis_expire(mut site: Site) {
    let app = site.start();
    site.warm(&app, app.add("old"));
    assert_eq!(app.show(2).status, 404); // It leaves a lease behind.
    for (id, most) in [(2, 5), (1, 60)] {
        let (key, _) = site.in_redis(id).unwrap();
        let left = site.redis().ask(&["TTL", &key]);
        assert!(matches!(left, Frame::Integer(left) if (0..=most).contains(&left)), "{left:?}");
        site.redis().ask(&["EXPIRE", &key, "0"]);
    }
    site.sql("UPDATE comments SET content = 'new'");
    assert_eq!(app.show(1).json["content"], "new");
}

pub fn a_late_fill_does_not_undo_a_delete(mut site: Site) {
    let ((reader, proxy), deleter) = (site.start_behind_proxy("REDIS_PORT"), site.start());
    let id = deleter.add("on its way to the cache");
    proxy.hang_at("on its way", 0);
    assert_eq!(reader.show(id).status, 200);
    proxy.wait_until_hung();

    assert_eq!(deleter.delete(id).status, 204);
    // Neither a Redis that forgets all about the delete, nor a newer reader's lease, lets it in.
    site.redis().ask(&["FLUSHALL"]);
    assert_eq!(deleter.show(id).status, 404);
    site.redis().ask(&["CONFIG", "RESETSTAT"]);
    proxy.release();
    wait_until("the fill arrived", || {
        let Frame::BulkString(stats) = site.redis().ask(&["INFO", "commandstats"]) else {
            panic!()
        };
        String::from_utf8_lossy(&stats).contains("cmdstat_eval")
    });
    assert_eq!([reader.show(id).status, deleter.show(id).status], [404, 404]);
}

pub fn an_old_snapshot_does_not_undo_a_delete(mut site: Site) {
    let old_hand = site.start();
    let ids = [(); 2].map(|()| old_hand.add("in the snapshot"));
    ids.into_iter().for_each(|id| site.warm(&old_hand, id));
    site.redis().ask(&["SAVE"]);
    assert_eq!(ids.map(|id| old_hand.delete(id).status), [204, 204]);

    site.redis().restart();
    for (app, id) in [(old_hand, ids[0]), (site.start(), ids[1])] {
        site.warm(&app, app.add("it uses Redis again"));
        assert!(site.in_redis(id).unwrap().1.contains("in the snapshot"));
        assert_eq!(app.show(id).status, 404);
    }
}

pub fn databases_that_share_a_redis_stay_apart(mut site: Site) {
    let first = site.start();
    site.warm(&first, first.add("in the first"));
    site.move_to(site.database()).run(&["migrate"]).unwrap();
    let second = site.start();
    assert_eq!(second.show(1).status, 404);

    // So does one that is made anew under the same name.
    site.warm(&second, second.add("in the second"));
    site.sql("DROP TABLE comments, comments_format");
    site.run(&["migrate"]).unwrap();
    assert_eq!(site.start().show(1).status, 404);
}

struct InProcess(EventLoop, Cache);

impl InProcess {
    fn new() -> Self {
        Self(EventLoop::builder().virtual_clock().build().unwrap(), Cache::in_process())
    }

    /// `None` is a hit.
    fn lease(&self, id: i64) -> Option<Lease> {
        match self.0.block_on(self.1.look_up(id)).unwrap() {
            Lookup::Hit(_) => None,
            Lookup::Miss(lease) => Some(lease.unwrap()),
        }
    }

    fn fill(&self, id: i64, json: &str) {
        self.1.fill(id, self.lease(id).unwrap(), json);
    }

    fn has(&self, id: i64) -> bool {
        self.lease(id).is_none()
    }
}

pub fn entries_in_the_process_expire() {
    let cache = InProcess::new();
    cache.fill(1, "{}");
    cache.0.advance(LIFETIME - Duration::from_millis(1));
    assert!(cache.has(1));
    cache.0.advance(Duration::from_millis(1));
    assert!(!cache.has(1));
}

pub fn the_cache_in_the_process_is_bounded() {
    let (cache, json) = (InProcess::new(), "x".repeat(MAX_BYTES / 100));
    (1..=200).for_each(|id| cache.fill(id, &json));
    assert_eq!(
        (1..=200).filter(|id| cache.has(*id)).collect::<Vec<_>>(),
        Vec::from_iter(102..=200)
    );
}

pub fn an_eviction_in_the_process_ends_the_lease() {
    let cache = InProcess::new();
    let lease = cache.lease(1).unwrap();
    cache.0.block_on(cache.1.evict(1)).unwrap().unwrap();
    cache.1.fill(1, lease, "{}");
    assert!(!cache.has(1));
}
