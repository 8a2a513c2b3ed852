//! The program: options, logging and signals around the service in `lib.rs`.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::process::ExitCode;
use std::rc::Rc;

use chat_rooms::{Chat, Options, print_hash_of_input};
use clap::Parser;

fn start(options: &Options) -> io::Result<()> {
    let chat = Rc::new(Chat::start(options, RandomState::new().hash_one(std::process::id()))?);
    #[cfg(unix)]
    for signal in [tidewheel::process::Signal::INT, tidewheel::process::Signal::TERM] {
        let chat = Rc::clone(&chat);
        tidewheel::process::on_signal(signal, move |listener| {
            listener.cancel();
            chat.shut_down();
        })?;
    }
    println!("listening on {}\nbrowsers: {}", chat.terminal_address, chat.page_address);
    Ok(())
}

fn main() -> ExitCode {
    let options = Options::parse();
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info")).init();
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        log::warn!("cannot raise the limit on open files: {error}");
    }
    let outcome = if options.hash_password {
        print_hash_of_input()
    } else {
        tidewheel::run(|| start(&options))
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
