//! Other people's clients against the examples, on loopback. Build the examples, and then run
//! `cargo test --all-features --test suite -- --ignored real_peers`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use tidewheel::{http, tls, websocket};

use crate::support::{Example, MIB, OnDrop, Record, TestLoop, ms, pattern, secs};

/// It runs in `folder`, for at most a minute, and gets no proxy from our environment.
fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg("60").args(line.split_whitespace()).current_dir(folder).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder);
    command
}

#[track_caller]
fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}: {complaint}", output.status);
    output.stdout
}

#[track_caller]
fn text(command: &mut Command) -> String {
    String::from_utf8(output(command)).unwrap()
}

fn url(scheme: &str, example: &Example) -> String {
    format!("{scheme}://{}/", example.address.unwrap())
}

/// Calls `check` with the URLs of `hello` and of `https`, neither of which may log anything.
fn with_both_hellos(check: impl Fn(&Path, &str)) {
    let folder = tempfile::tempdir().unwrap();
    for (name, scheme) in [("hello", "http"), ("https", "https")] {
        let example = Example::start(name, &[]);
        check(folder.path(), &url(scheme, &example));
        assert_eq!(example.stop(), [""; 0]);
    }
}

/// Calls `check` with the URL of `echo`, in a folder whose file `body` it must return.
fn with_echo(check: impl Fn(&Path, &str) -> Vec<u8>) {
    let (folder, body) = (tempfile::tempdir().unwrap(), pattern(50 * MIB));
    std::fs::write(folder.path().join("body"), &body).unwrap();
    let example = Example::start("echo", &[]);
    assert!(check(folder.path(), &url("http", &example)) == body);
    assert_eq!(example.stop(), [""; 0]);
}

#[test]
#[ignore = "needs httpwg"]
fn httpwg_passes() {
    let (folder, example) = (tempfile::tempdir().unwrap(), Example::start("hello", &[]));
    let line = format!("httpwg --frame-timeout 2000 -a {}", example.address.unwrap());
    let output = command(folder.path(), &line).output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let passed: Vec<_> = report.lines().filter(|line| line.contains("Test passed")).collect();
    // The one case of its 107 that we fail sends GOAWAY, and then expects an answer to a ping. We close
    // a connection that has no streams once its client has said that it is leaving, which RFC 9113 allows.
    let excused = "sends goaway frame with unknown error code";
    assert_eq!(passed.iter().filter(|line| !line.contains(excused)).count(), 106, "{report}");
}

#[test]
#[ignore = "needs curl"]
fn curl_works() {
    with_both_hellos(|folder, url| {
        let version = if url.starts_with("https") { "--http2" } else { "--http2-prior-knowledge" };
        let line = format!("curl -sSk {version} -w %{{http_version}} {url}");
        assert_eq!(text(&mut command(folder, &line)), "Hello world!2");
    });
    with_echo(|folder, url| {
        output(&mut command(folder, &format!("curl -sS --http2-prior-knowledge -T body {url}")))
    });
}

#[test]
#[ignore = "needs nghttp2-client"]
fn nghttp_works() {
    with_both_hellos(|folder, url| {
        for options in ["", "--continuation", "--padding=200", "--header-table-size=0", "-w 2"] {
            let line = format!("nghttp -m 3 {options} {url}");
            assert_eq!(
                output(&mut command(folder, &line)).len(),
                3 * "Hello world!".len(),
                "{line}"
            );
        }
    });
    with_echo(|folder, url| {
        let line = format!("nghttp -d body --expect-continue --trailer=a:b --padding=9 {url}");
        output(&mut command(folder, &line))
    });
}

#[test]
#[ignore = "needs nghttp2-client"]
fn h2load_works() {
    with_both_hellos(|folder, url| {
        let report = text(&mut command(folder, &format!("h2load -n 20000 -c 4 -m 200 {url}")));
        assert!(report.contains("20000 succeeded") && report.contains("protocol: h2"), "{report}");
    });
    let (folder, example) = (tempfile::tempdir().unwrap(), Example::start("echo", &[]));
    std::fs::write(folder.path().join("body"), pattern(MIB)).unwrap();
    let line = format!("h2load -n 200 -c 2 -m 20 -w 16 -d body {}", url("http", &example));
    let report = text(&mut command(folder.path(), &line));
    assert!(report.contains("200 succeeded") && report.contains("(209715200) data"), "{report}");
}

#[test]
#[ignore = "needs node"]
fn node_works() {
    const SCRIPT: &str = "
        const [url, file] = process.argv.slice(1);
        const session = require('http2').connect(url, { rejectUnauthorized: false });
        const stream = session.request({ ':path': '/', ':method': file ? 'POST' : 'GET' });
        if (file) require('fs').createReadStream(file).pipe(stream);
        stream.on('close', () => session.close()).pipe(process.stdout);";
    with_both_hellos(|folder, url| {
        assert_eq!(text(command(folder, "node -e").args([SCRIPT, url])), "Hello world!");
    });
    with_echo(|folder, url| output(command(folder, "node -e").args([SCRIPT, url, "body"])));
}

/// It can look up no name, so it reaches nothing but our server.
fn chromium(folder: &Path) -> Command {
    let mut command = command(
        folder,
        "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
         --disable-background-networking --disable-component-update --no-proxy-server \
         --ignore-certificate-errors --user-data-dir=profile",
    );
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    // It refuses to start its sandbox as root.
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command
}

#[test]
#[ignore = "needs chromium"]
fn chromium_loads_the_examples() {
    with_both_hellos(|folder, url| {
        let page = text(chromium(folder).args(["--log-net-log=log.json", "--dump-dom", url]));
        let log = std::fs::read_to_string(folder.join("log.json")).unwrap();
        assert!(page.contains("Hello world!"), "{page}");
        // Browsers speak HTTP/2 only under TLS.
        assert_eq!(log.contains(":status: 200"), url.starts_with("https"));
    });
}

#[test]
#[ignore = "needs chromium"]
fn a_page_that_came_over_http2_moves_large_bodies_and_opens_a_websocket() {
    const PAGE: &str = "<!doctype html><link rel=icon href=data:,><script type=module>
        const body = 'tide'.repeat(2e6);
        const echo = () => fetch('/echo', { method: 'POST', body }).then((reply) => reply.text());
        const isWhole = (await Promise.all([echo(), echo()])).every((text) => text === body);
        const socket = new WebSocket(`wss://${location.host}/socket`);
        socket.onopen = () => socket.send(isWhole);
        socket.onmessage = (event) => fetch(`/done/${event.data}`);
        </script>";
    let (event_loop, record) = (TestLoop::new(), Record::default());
    let seen = record.clone();
    let server = http::create_server(move |req, res| {
        seen.push(format!("{} {}", req.version(), req.path()));
        match req.path() {
            // A browser reads no response until it has sent the whole request.
            "/echo" => req.bytes().then(move |body| res.end_shared(body.unwrap())),
            "/socket" => {
                let peer = websocket::accept(&req, &res).unwrap();
                peer.on_message(move |message| _ = peer.send(message));
            }
            _ => res.header("Content-Type", "text/html").end(PAGE),
        }
    });
    let config = tls::ServerConfig::new(tls::Identity::self_signed(&["127.0.0.1"]).unwrap().0);
    let address = server.listen_tls("127.0.0.1:0", &config).unwrap().local_addr().unwrap();

    let (folder, started) = (tempfile::tempdir().unwrap(), Instant::now());
    let mut command = chromium(folder.path());
    let mut browser =
        command.arg(format!("https://{address}/")).stderr(Stdio::null()).spawn().unwrap();
    // `timeout` passes this signal on to all of the browser's processes.
    let _stop = OnDrop(move || {
        let id = rustix::process::Pid::from_child(&browser);
        let _ = (rustix::process::kill_process(id, rustix::process::Signal::TERM), browser.wait());
    });
    while record.len() < 5 && started.elapsed() < secs(60) {
        event_loop.settle();
        std::thread::sleep(ms(1));
    }
    assert_eq!(
        record.all(),
        [
            "HTTP/2.0 /",
            "HTTP/2.0 /echo",
            "HTTP/2.0 /echo",
            "HTTP/1.1 /socket",
            "HTTP/2.0 /done/true"
        ]
    );
}

/// RFC 9113, section 9.2.
#[test]
#[ignore = "needs openssl"]
fn tls_is_what_http2_requires() {
    let (folder, example) = (tempfile::tempdir().unwrap(), Example::start("https", &[]));
    let connect = |options: &str| {
        let address = example.address.unwrap();
        let line = format!("openssl s_client -connect {address} -alpn h2 {options}");
        let output = command(folder.path(), &line).output().unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.success(), report)
    };

    let (is_connected, report) =
        connect("-tls1_2 -comp -servername localhost -cipher ALL:@SECLEVEL=0");
    assert!(is_connected, "{report}");
    for expected in ["ALPN protocol: h2", "Compression: NONE", "Cipher is ECDHE-"] {
        assert!(report.contains(expected), "no {expected:?} in {report}");
    }

    let old_version = "-tls1_1 -cipher ALL:@SECLEVEL=0";
    let prohibited_ciphers = "-tls1_2 -cipher ALL:!AESGCM:!CHACHA20:!AESCCM:@SECLEVEL=0";
    for options in [old_version, prohibited_ciphers] {
        // The alert shows that it was the server that refused, and not openssl itself.
        let (is_connected, report) = connect(options);
        assert!(!is_connected && report.contains("SSL alert number"), "{options}: {report}");
    }
}
