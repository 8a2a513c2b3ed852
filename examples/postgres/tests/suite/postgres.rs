//! A private PostgreSQL for a test or a measurement.

use std::path::PathBuf;
use std::process::Command;

use redis_link::testing::free_port;
use tempfile::TempDir;

pub struct Postgres {
    pub port: u16,
    folder: TempDir,
}

/// Debian keeps the server's programs off the `PATH`.
fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = std::env::split_paths(&path).chain(versions.map(|it| it.path().join("bin")));
    folders.map(|folder| folder.join(program)).find(|file| file.exists())
}

impl Postgres {
    pub fn is_installed() -> bool {
        find("initdb").is_some()
    }

    pub fn new() -> Self {
        let postgres = Self { port: free_port(), folder: TempDir::new().unwrap() };
        std::fs::write(postgres.folder.path().join("password"), "secret").unwrap();
        let options = "-D data -U me --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N";
        postgres.run("initdb", &options.split(' ').collect::<Vec<_>>()).unwrap();
        postgres.start();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://me:secret@127.0.0.1:{}/postgres", self.port)
    }

    pub fn start(&self) {
        let options = format!("-h 127.0.0.1 -p {} -k '' -c fsync=off", self.port);
        self.run("pg_ctl", &["start", "-D", "data", "-l", "log", "-o", &options]).unwrap();
    }

    /// In the mode `fast` it tells its clients, and `immediate` is a crash.
    pub fn stop(&self, mode: &str) -> Result<(), String> {
        self.run("pg_ctl", &["stop", "-D", "data", "-m", mode])
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<(), String> {
        let mut command = Command::new(find(program).expect("PostgreSQL is installed"));
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, chown};
            use std::os::unix::process::CommandExt;

            // PostgreSQL refuses to run as root.
            const NOBODY: u32 = 65534;
            if matches!(self.folder.path().metadata().unwrap().uid(), 0 | NOBODY) {
                chown(&self.folder, Some(NOBODY), None).unwrap();
                command.uid(NOBODY);
            }
        }
        let output = command.args(arguments).current_dir(&self.folder).output().unwrap();
        output.status.success().then_some(()).ok_or_else(|| format!("{program}: {output:?}"))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.stop("immediate");
    }
}
