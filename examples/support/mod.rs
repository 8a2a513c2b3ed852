//! The start-up that the example servers share, so that each file shows only its own idea.

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;

/// Runs `start` as a loop's main script, with the address from the command line, and prints where
/// the server that it returns is listening.
pub fn serve(
    default_address: &str,
    start: impl FnOnce(&str) -> io::Result<Option<SocketAddr>>,
) -> ExitCode {
    let address = std::env::args().nth(1).unwrap_or_else(|| default_address.to_owned());
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info")).init();
    // Each client takes a descriptor, and many systems start a program with room for only 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        log::warn!("cannot raise the limit on open files: {error}");
    }

    let outcome = tidewheel::run(|| {
        println!(
            "listening on {}",
            start(&address)?.map_or(address.clone(), |bound| bound.to_string())
        );
        Ok(())
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
