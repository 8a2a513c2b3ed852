//! A private MySQL or MariaDB, with the awkward defaults that a user's may have.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{env, fs};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use redis_link::testing::{Process, free_port, wait_until};
use tempfile::TempDir;

pub const USER: &str = "tester";
pub const PASSWORD: &str = "se$cret #1";

/// An installed server program.
pub struct Engine {
    /// Such as `mysql-9.6.0`.
    pub name: String,
    program: PathBuf,
    shared: Mutex<Option<Arc<Database>>>,
}

/// Debian keeps the server out of an ordinary user's `PATH`.
fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file())
}

impl Engine {
    /// Those that `TEST_MYSQLD` lists, or else the one that is installed, if any is.
    pub fn all() -> Vec<Self> {
        match env::var_os("TEST_MYSQLD") {
            Some(list) => env::split_paths(&list).map(Self::at).collect(),
            None => Vec::from_iter(find("mariadbd").or_else(|| find("mysqld")).map(Self::at)),
        }
    }

    fn at(program: PathBuf) -> Self {
        let said = Command::new(&program).arg("--version").output();
        let said = said.unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
        let said = String::from_utf8_lossy(&said.stdout);
        let (_, rest) = said.split_once(" Ver ").expect("it gives its version");
        let kind = if rest.contains("MariaDB") { "mariadb" } else { "mysql" };
        let name = format!("{kind}-{}", rest.split([' ', '-']).next().unwrap());
        Self { name, program, shared: Mutex::default() }
    }

    /// One for all the tests that do not stop it, since making one takes seconds.
    pub fn shared(&'static self) -> Arc<Database> {
        Arc::clone(self.shared.lock().unwrap().get_or_insert_with(|| Database::start(self)))
    }

    pub fn stop_shared(&self) {
        let _ = self.shared.lock().map(|mut shared| shared.take());
    }
}

/// A running server. It offers TLS, with a certificate for `localhost` alone.
pub struct Database {
    pub engine: &'static Engine,
    pub port: u16,
    process: Mutex<Option<Process>>,
    databases: AtomicUsize,
    folder: TempDir,
}

impl Database {
    pub fn start(engine: &'static Engine) -> Arc<Self> {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let server = Self { engine, port, process: Mutex::default(), databases: 0.into(), folder };
        let installed = if engine.name.starts_with("mariadb") {
            let installer = find("mariadb-install-db").expect("it comes with MariaDB");
            server.command(&installer).arg("--skip-test-db").output()
        } else {
            server.command(&engine.program).arg("--initialize-insecure").output()
        };
        assert!(installed.as_ref().is_ok_and(|it| it.status.success()), "{installed:?}");
        let account = format!("{USER}@'127.0.0.1'");
        let init = format!(
            "CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{PASSWORD}';\n\
             GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n"
        );
        fs::write(server.folder.path().join("init.sql"), init).unwrap();
        write_certificates(server.folder.path());
        server.restart();
        Arc::new(server)
    }

    /// What a client must trust.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    pub fn kill(&self) {
        self.process.lock().unwrap().take();
    }

    pub fn restart(&self) {
        self.restart_with(&[]);
    }

    pub fn restart_with(&self, options: &[&str]) {
        self.kill();
        let (mut server, folder) = (self.command(&self.engine.program), self.folder.path());
        server.args(["--bind-address=127.0.0.1", &format!("--port={}", self.port)]);
        for (option, file) in [
            ("socket", "socket"),
            ("init-file", "init.sql"),
            ("ssl-cert", "cert.pem"),
            ("ssl-key", "key.pem"),
        ] {
            server.arg(format!("--{option}={}", folder.join(file).display()));
        }
        // Without `--user` it will not run as root. For anyone else, that is ignored.
        server.args(["--user=root", "--character-set-server=latin1", "--autocommit=0"]);
        // MySQL would open a second port, and take hundreds of megabytes for its statistics.
        server.args(["--loose-mysqlx=OFF", "--performance-schema=OFF"]).args(options);
        let log = folder.join("log");
        let mut child = Process(server.stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
        wait_until("the database answers", || {
            assert!(child.0.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
            self.try_connect().is_ok()
        });
        *self.process.lock().unwrap() = Some(child);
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

    fn command(&self, program: &Path) -> Command {
        let (mut command, folder) = (Command::new(program), self.folder.path().display());
        // A server deletes the temporary tables that it finds at start, so it needs its own `tmpdir`.
        command.args([
            "--no-defaults",
            &format!("--datadir={folder}/data"),
            &format!("--tmpdir={folder}"),
        ]);
        command.args(["--skip-name-resolve", "--loose-innodb-log-file-size=8M"]);
        command
    }
}

/// Makes an authority, and has it sign a certificate for `localhost`.
pub fn write_certificates(folder: &Path) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "the tests' authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let server = CertificateParams::new(["localhost".to_owned()]).unwrap();
    let server = server.signed_by(&key, &authority).unwrap();
    for (file, pem) in
        [("ca.pem", authority.pem()), ("cert.pem", server.pem()), ("key.pem", key.serialize_pem())]
    {
        fs::write(folder.join(file), pem).unwrap();
    }
}
