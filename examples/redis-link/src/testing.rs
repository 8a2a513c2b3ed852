//! A private Redis for a test, and what it takes to run one.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use tempfile::TempDir;
use tidewheel::pipeline::{FrameDecoder, FrameEncoder};

use crate::resp::Resp;
use crate::{Frame, command};

/// How long a test waits for what should happen at once, on a machine that is very busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A test for libtest-mimic, which can skip one at run time where the standard harness cannot.
pub fn trial(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// For a server that cannot be given port 0.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A child that does not outlive its test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

/// A redis-server on a free port, with a folder of its own. It saves only when told to.
pub struct Redis {
    pub port: u16,
    /// A second port, which speaks TLS.
    pub tls_port: Option<u16>,
    password: Option<&'static str>,
    process: Option<Process>,
    folder: TempDir,
}

impl Redis {
    pub fn is_installed() -> bool {
        Command::new("redis-server").arg("--version").output().is_ok()
    }

    pub fn start(password: Option<&'static str>) -> Self {
        Self::start_in(TempDir::new().unwrap(), password, None)
    }

    /// It also listens on `tls_port`, with a certificate for `localhost` that `openssl` makes.
    pub fn start_with_tls(password: Option<&'static str>) -> Self {
        let folder = TempDir::new().unwrap();
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -keyout key.pem -out cert.pem -subj /CN=localhost -addext subjectAltName=DNS:localhost";
        let made = Command::new("openssl").args(arguments.split(' ')).current_dir(&folder).output();
        assert!(made.as_ref().is_ok_and(|made| made.status.success()), "{made:?}");
        Self::start_in(folder, password, Some(free_port()))
    }

    /// What a client of `tls_port` must trust.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("cert.pem")
    }

    fn start_in(folder: TempDir, password: Option<&'static str>, tls_port: Option<u16>) -> Self {
        let mut redis = Self { port: free_port(), tls_port, password, process: None, folder };
        redis.restart();
        redis
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it again on the same port, from its snapshot if it has one.
    pub fn restart(&mut self) {
        self.kill();
        let mut server = Command::new("redis-server");
        server.args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", ""]);
        server.args(["--requirepass", self.password.unwrap_or_default()]);
        if let Some(port) = self.tls_port {
            server.args(["--tls-port", &port.to_string(), "--tls-auth-clients", "no"]);
            server.args(["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]);
        }
        let child = server.current_dir(&self.folder).stdout(Stdio::null()).spawn().unwrap();
        self.process = Some(Process(child));
        let pong = Some(Frame::SimpleString("PONG".into()));
        wait_until("Redis answers", || self.try_ask(&["PING"]) == pong);
    }

    pub fn ask(&self, words: &[&str]) -> Frame {
        self.try_ask(words).expect("Redis is running")
    }

    fn try_ask(&self, words: &[&str]) -> Option<Frame> {
        let (mut resp, mut wire, mut reply) = (Resp::default(), Vec::new(), None);
        let login = self.password.map(|password| command(&["AUTH", password]));
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        for command in login.into_iter().chain([command(words)]) {
            wire.clear();
            resp.encode(command, &mut wire).and_then(|()| stream.write_all(&wire)).ok()?;
            reply = None;
            while reply.is_none() {
                let mut piece = [0; 4096];
                let length = stream.read(&mut piece).ok().filter(|length| *length > 0)?;
                reply = resp.decode(&mut &piece[..length]).ok()?;
            }
        }
        reply
    }
}
