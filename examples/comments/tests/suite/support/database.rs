//! A private MariaDB, with the awkward defaults that a user's may have.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};
use redis_link::testing::{Process, free_port, wait_until};
use tempfile::TempDir;

pub const USER: &str = "tester";
pub const PASSWORD: &str = "se$cret #1";

static SHARED: Mutex<Option<Arc<MariaDb>>> = Mutex::new(None);

pub struct MariaDb {
    pub port: u16,
    process: Mutex<Option<Process>>,
    databases: AtomicUsize,
    folder: TempDir,
}

/// Debian keeps the server out of an ordinary user's `PATH`.
fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file())
}

impl MariaDb {
    pub fn is_installed() -> bool {
        find("mariadbd").is_some() && find("mariadb-install-db").is_some()
    }

    /// One for all the tests that do not stop it, since making one takes seconds.
    pub fn shared() -> Arc<Self> {
        Arc::clone(SHARED.lock().unwrap().get_or_insert_with(Self::start))
    }

    pub fn stop_shared() {
        let _ = SHARED.lock().map(|mut shared| shared.take());
    }

    pub fn start() -> Arc<Self> {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let server = Self { port, process: Mutex::default(), databases: 0.into(), folder };
        let installed =
            server.command("mariadb-install-db").arg("--skip-test-db").output().unwrap();
        assert!(installed.status.success(), "{installed:?}");
        let grant = format!("GRANT ALL ON *.* TO {USER}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';");
        std::fs::write(server.folder.path().join("init.sql"), grant).unwrap();
        server.restart();
        Arc::new(server)
    }

    pub fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    pub fn restart(&self) {
        self.kill();
        let (mut server, folder) = (self.command("mariadbd"), self.folder.path().display());
        server.args(["--bind-address=127.0.0.1", &format!("--port={}", self.port)]);
        server
            .args([format!("--socket={folder}/socket"), format!("--init-file={folder}/init.sql")]);
        // Without `--user` it will not run as root. For anyone else, that is ignored.
        server.args(["--user=root", "--character-set-server=latin1", "--autocommit=0"]);
        *self.process.lock().unwrap() =
            Some(Process(server.stderr(Stdio::null()).spawn().unwrap()));
        wait_until("MariaDB answers", || self.try_connect().is_ok());
    }

    pub fn create_database(&self) -> String {
        let name = format!("site{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.connect().query_drop(format!("CREATE DATABASE {name}")).unwrap();
        name
    }

    pub fn connect(&self) -> Conn {
        self.try_connect().unwrap()
    }

    fn try_connect(&self) -> mysql::Result<Conn> {
        let at = OptsBuilder::new().ip_or_hostname(Some("127.0.0.1")).tcp_port(self.port);
        let login = at.prefer_socket(false).user(Some(USER)).pass(Some(PASSWORD));
        Conn::new(login.init(vec!["SET NAMES utf8mb4", "SET autocommit = 1"]))
    }

    fn command(&self, program: &str) -> Command {
        let (mut command, folder) =
            (Command::new(find(program).unwrap()), self.folder.path().display());
        // A server deletes the temporary tables that it finds at start, so it needs its own `tmpdir`.
        command.args([
            "--no-defaults",
            &format!("--datadir={folder}/data"),
            &format!("--tmpdir={folder}"),
        ]);
        command.args(["--skip-name-resolve", "--innodb-log-file-size=8M"]);
        command
    }
}
