//! The command line: serving until a signal comes, and changing the database's format.

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use comments::settings::Settings;
use comments::store::migrations;
use tidewheel::EventLoop;

/// An API for anonymous comments. With no command, it serves.
///
/// Settings come from the environment and from config/.env: APP_HOST and APP_PORT; for MySQL,
/// DB_HOST, DB_PORT, DB_USERNAME, DB_PASSWORD, DB_NAME, DB_TLS and DB_TLS_CA; and with it REDIS_HOST,
/// REDIS_PORT, REDIS_PASSWORD, REDIS_TLS and REDIS_TLS_CA. Without MySQL it uses comments.db in the
/// working folder.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Bring the database to the newest format
    Migrate,
    /// Undo the last migration
    Rollback {
        /// Go ahead even if that deletes comments
        #[arg(long)]
        drop_comments: bool,
    },
}

fn serve(settings: Settings) -> io::Result<()> {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        log::warn!("cannot raise the limit on open files: {error}");
    }
    let event_loop = EventLoop::new()?;
    let server = event_loop.block_on(comments::serve(settings))??;
    #[cfg(unix)]
    for signal in [tidewheel::process::Signal::INT, tidewheel::process::Signal::TERM] {
        tidewheel::process::on_signal(signal, move |listener| {
            listener.cancel(); // So a second one ends the process at once.
            log::info!("finishing the requests in flight");
            server.close();
        })?;
    }
    server.local_addr().inspect(|address| println!("listening on http://{address}"));
    event_loop.run()
}

fn run(command: Option<Command>) -> io::Result<()> {
    let settings = Settings::load()?;
    let (before, after) = match command {
        None => return serve(settings),
        Some(Command::Migrate) => migrations::migrate(&settings.backend)?,
        Some(Command::Rollback { drop_comments }) => {
            migrations::roll_back(&settings.backend, drop_comments)?
        }
    };
    if before == after {
        println!("nothing to do: {} is at version {after}", settings.backend);
    } else {
        println!("{} went from version {before} to {after}", settings.backend);
    }
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    comments::logging::init();
    run(options.command)
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
