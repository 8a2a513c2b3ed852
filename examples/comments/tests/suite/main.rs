//! The real program against real servers, each of them private to these tests.
//!
//! Most tests run once for each back end. Those that need Redis, and MySQL or MariaDB, show as ignored
//! where those are not installed. `TEST_MYSQLD` lists the servers to try, as `PATH` lists folders.

mod cache;
mod graphql;
mod lifetime;
mod logs;
mod memory;
mod migrations;
mod outages;
mod rest;
mod settings;
mod support;
mod tls;

use libtest_mimic::Arguments;
use redis_link::testing::trial;
use support::{Engine, Redis, Site};

/// Pairs each function with its name.
macro_rules! named {
    ($($module:ident::$test:ident),* $(,)?) => {
        [$((concat!(stringify!($module), "::", stringify!($test)), $module::$test as _)),*]
    };
}

type Tests<F, const N: usize> = [(&'static str, F); N];

fn main() {
    let on_both: Tests<fn(Site), _> = named![
        rest::a_comment_is_made_read_listed_and_deleted,
        rest::pages_hold_still_while_comments_come_and_go,
        rest::any_text_comes_back_as_it_was_sent,
        rest::bodies_are_read_as_people_save_them,
        rest::bad_requests_name_their_cause,
        rest::other_sites_are_refused,
        graphql::the_four_operations_agree_with_rest,
        graphql::ids_may_be_large,
        graphql::queries_are_bounded,
        cache::reads_are_cached_and_lists_are_not,
        cache::a_repeated_delete_evicts_again,
        cache::no_read_after_a_delete_finds_the_comment,
        lifetime::kill_9_loses_no_acknowledged_comment,
        lifetime::ctrl_c_finishes_the_request_in_flight,
        lifetime::closing_leaves_no_handle_open,
        memory::four_hundred_pages_at_once_stay_within_the_budget,
        migrations::version_1_opens_whole_and_unchanged,
        migrations::a_rollback_asks_before_it_drops_comments,
        migrations::ids_are_never_given_out_twice,
        migrations::a_newer_format_is_left_alone,
        migrations::a_table_that_is_not_ours_is_left_alone,
    ];
    let on_mysql: Tests<fn(Site), _> = named![
        cache::two_instances_agree,
        cache::entries_in_redis_expire,
        cache::a_late_fill_does_not_undo_a_delete,
        cache::an_old_snapshot_does_not_undo_a_delete,
        cache::databases_that_share_a_redis_stay_apart,
        outages::redis_refuses,
        outages::redis_hangs,
        outages::redis_fails_in_the_middle_of_a_delete,
        outages::redis_refuses_writes,
        outages::redis_is_full,
        outages::mysql_refuses,
        outages::mysql_hangs,
        outages::a_full_queue_refuses_the_excess,
        migrations::mysql_is_migrated_only_when_asked,
        migrations::a_step_that_was_cut_short_can_be_run_again,
        settings::wrong_mysql_settings_are_named,
        tls::both_servers_are_reached_over_tls,
        tls::a_database_that_is_not_trusted_is_refused,
        tls::a_database_that_differs_about_tls_is_named,
        tls::a_redis_that_is_not_trusted_is_not_used,
    ];
    let alone: Tests<fn(), _> = named![
        cache::entries_in_the_process_expire,
        cache::the_cache_in_the_process_is_bounded,
        cache::an_eviction_in_the_process_ends_the_lease,
        lifetime::a_sqlite_file_has_one_server,
        memory::four_hundred_unread_pages_stay_within_the_budget,
        logs::requests_are_logged_when_that_is_asked_for,
        logs::reads_do_not_hide_that_writes_fail,
        logs::a_client_that_leaves_is_no_error,
        settings::partial_and_wrong_settings_are_named,
        settings::the_file_is_read_as_people_save_it,
        settings::the_environment_overrides_the_file,
        settings::any_password_survives_quoting,
        tls::wrong_tls_settings_are_named,
    ];

    let mut trials = Vec::from(alone.map(|(name, test)| trial(name, test)));
    for (name, test) in on_both {
        trials.push(trial(&format!("sqlite::{name}"), move || test(Site::sqlite())));
    }
    let engines: &[Engine] = if Redis::is_installed() { Engine::all().leak() } else { &[] };
    let on_servers = [&on_both[..], &on_mysql].concat();
    for engine in engines {
        if engine.name.starts_with("mysql-5.") {
            let name = format!("{}::settings::a_server_that_reuses_ids_is_refused", engine.name);
            trials.push(trial(&name, || settings::a_server_that_reuses_ids_is_refused(engine)));
            continue;
        }
        for &(name, test) in &on_servers {
            let name = format!("{}::{name}", engine.name);
            trials.push(trial(&name, move || test(Site::mysql(engine))));
        }
    }
    if engines.is_empty() {
        for (name, _) in on_servers {
            let name = format!("mysql::{name} (needs redis-server, and MySQL or MariaDB)");
            trials.push(trial(&name, || panic!("they are not installed")).with_ignored_flag(true));
        }
    }
    trials.retain(|trial| cfg!(target_os = "linux") || !trial.name().contains("memory::"));
    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    engines.iter().for_each(Engine::stop_shared);
    conclusion.exit();
}
