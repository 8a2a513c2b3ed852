//! The real program, and the libraries of `docs/tokio-libraries.md`, against real servers that are
//! private to each test. Tests that need PostgreSQL or Redis show as ignored where it is not installed.

mod api;
mod axum_app;
mod clients;
mod postgres;

use libtest_mimic::Arguments;
use postgres::Postgres;
use redis_link::testing::{PATIENCE, Redis, trial};
use tidewheel::{EventLoop, timeout};

/// Runs `test` on a new loop.
fn on_a_loop<T>(test: impl Future<Output = T>) -> T {
    let event_loop = EventLoop::new().unwrap();
    event_loop.block_on(timeout(2 * PATIENCE, test)).unwrap().unwrap()
}

fn main() {
    macro_rules! trials {
        ($can_run:expr => $($module:ident::$test:ident),*) => {{
            let can_run = $can_run;
            vec![$({
                let name = concat!(stringify!($module), "::", stringify!($test));
                trial(name, || on_a_loop($module::$test())).with_ignored_flag(!can_run)
            }),*]
        }};
    }
    let trials = [
        trials![Postgres::is_installed() =>
            api::a_note_is_made_read_listed_and_deleted,
            api::it_outlives_restarts_and_keeps_every_acknowledged_note,
            api::a_query_that_hangs_is_given_up,
            api::wrong_settings_are_named,
            clients::sqlx_and_reqwest_work_inside_a_handler
        ],
        trials![Redis::is_installed() => clients::redis_runs_on_the_loops_socket],
        trials![true =>
            clients::hypers_http2_client_runs_on_the_loop,
            axum_app::tower_https_layers_and_connect_info_work,
            axum_app::axums_websocket_echoes_and_sees_its_client_leave
        ],
    ];
    libtest_mimic::run(&Arguments::from_args(), trials.into_iter().flatten().collect()).exit();
}
