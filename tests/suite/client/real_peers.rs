//! The client against other people's programs, which each test starts on loopback. Run them with
//! `cargo test --all-features --test suite -- --ignored real_peers`.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tidewheel::http::{self, Client, ClientOptions, Http2, Proxy};
use tidewheel::{Promise, tls, websocket};

use super::http2::stress;
use super::odd_replies::{self, Expected};
use super::odd_requests::{self, redirect_to};
use super::{Scripted, direct, text_of};
use crate::support::{MIB, TestLoop, pattern};

/// A program that is ended when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

impl Running {
    /// It gets no proxy from our environment. Debian keeps nginx outside a user's `PATH`.
    fn start(folder: &Path, program: &str, arguments: &[&str]) -> Self {
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).env_clear().env("PATH", path);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {program}: {error}")))
    }

    fn listening_on(mut self, event_loop: &TestLoop, address: SocketAddr) -> Self {
        event_loop.until(|| {
            assert!(self.0.try_wait().unwrap().is_none(), "{:?}", self.output(event_loop));
            TcpStream::connect(address).is_ok()
        });
        self
    }

    /// What it printed, or if it failed, its complaint.
    fn output(&mut self, event_loop: &TestLoop) -> Result<String, String> {
        event_loop.until(|| self.0.try_wait().unwrap().is_some());
        let read = |pipe: &mut dyn std::io::Read| {
            let mut bytes = Vec::new();
            pipe.read_to_end(&mut bytes).unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        match self.0.wait().unwrap().success() {
            true => Ok(read(self.0.stdout.as_mut().unwrap())),
            false => Err(read(self.0.stderr.as_mut().unwrap())),
        }
    }
}

/// nginx, nghttpd and tinyproxy cannot take port 0.
fn free_addresses<const N: usize>() -> [SocketAddr; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap())
}

fn openssl(event_loop: &TestLoop, folder: &Path, arguments: &str) {
    let arguments: Vec<_> = arguments.split_whitespace().collect();
    Running::start(folder, "openssl", &arguments).output(event_loop).unwrap();
}

/// A folder with a certificate that is made as every tutorial makes one, and options that trust it.
fn certified(event_loop: &TestLoop) -> (TempDir, ClientOptions) {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1";
    openssl(event_loop, folder.path(), arguments);
    let tls = tls::ClientConfig::trusting_file(folder.path().join("cert.pem")).unwrap();
    (folder, ClientOptions { tls, ..direct() })
}

/// `protocol` is `http2`, or empty.
fn start_nginx(event_loop: &TestLoop, folder: &Path, protocol: &str) -> (Running, [String; 2]) {
    let [plain, secure] = free_addresses();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {it};"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {}
            server {{
                listen {plain} {protocol}; listen {secure} ssl {protocol}; keepalive_requests 50;
                ssl_certificate cert.pem; ssl_certificate_key key.pem;
                root .; gzip on; gzip_types *; client_max_body_size 2m;
                location /connection {{ return 200 $connection; }}
                location /old {{ return 301 /large; }}
                location /unframed {{ chunked_transfer_encoding off; alias large; }}
                location /latin {{ charset iso-8859-1; }}
                location /private {{ auth_basic test; auth_basic_user_file users; alias latin; }}
                location /uploads {{ dav_methods PUT; create_full_put_path on; }}
            }}
        }}",
        temporary.concat()
    );
    for (name, bytes) in [
        ("nginx.conf", config.into_bytes()),
        ("large", pattern(3 * MIB)),
        ("latin", b"m\xFCde".into()),
        ("users", b"me:{PLAIN}p@ss\n".into()),
    ] {
        std::fs::write(folder.join(name), bytes).unwrap();
    }
    let nginx = Running::start(
        folder,
        "nginx",
        &["-p", folder.to_str().unwrap(), "-c", "nginx.conf", "-e", "stderr"],
    );
    (
        nginx.listening_on(event_loop, secure),
        [format!("http://{plain}"), format!("https://{secure}")],
    )
}

fn check_nginx(event_loop: &TestLoop, client: &Client, url: &str) {
    let get = |path: &str| event_loop.wait(client.fetch(format!("{url}{path}"))).unwrap();
    for path in ["/large", "/old", "/unframed"] {
        assert!(event_loop.wait(get(path).bytes()).unwrap() == pattern(3 * MIB), "{url}{path}");
    }
    let request = |method, path: &str| client.request(method, format!("{url}{path}"));
    let part =
        event_loop.wait(request("GET", "/large").header("Range", "bytes=1-3").send("")).unwrap();
    assert_eq!((part.status(), event_loop.wait(part.bytes()).unwrap()), (206, vec![1, 2, 3]));
    let tag = part.header("etag").unwrap();
    let unchanged = request("GET", "/large").header("If-None-Match", tag).send("");
    assert_eq!(event_loop.wait(unchanged).unwrap().status(), 304);
    assert_eq!(event_loop.wait(text_of(request("head", "/large").send(""))).unwrap(), "");
    assert_eq!(event_loop.wait(get("/latin").text()).unwrap(), "müde");

    let signed = client.fetch(format!("{}/private", url.replace("//", "//me:p%40ss@")));
    assert_eq!((get("/private").status(), event_loop.wait(signed).unwrap().status()), (401, 200));
    assert!(event_loop.wait(request("put", "/uploads/a").send(pattern(MIB))).unwrap().is_success());
    assert!(event_loop.wait(get("/uploads/a").bytes()).unwrap() == pattern(MIB));
}

#[test]
#[ignore = "needs nginx and openssl"]
fn nginx_plain_and_over_tls() {
    let event_loop = TestLoop::new();
    let (folder, options) = certified(&event_loop);
    let ((_nginx, urls), client) =
        (start_nginx(&event_loop, folder.path(), ""), Client::new(options));
    for url in urls {
        check_nginx(&event_loop, &client, &url);
        let connection =
            || event_loop.wait(text_of(client.fetch(format!("{url}/connection")))).unwrap();
        assert_eq!(connection(), connection());
        let too_large = client.request("PUT", format!("{url}/uploads/b")).send(pattern(20 * MIB));
        assert_eq!(event_loop.wait(too_large).unwrap().status(), 413);
    }
}

const NODE_SERVER: &str = "
    const [fs, zlib] = [require('fs'), require('zlib')];
    const encoders = {
        gzip: zlib.createGzip, deflate: zlib.createDeflate, br: zlib.createBrotliCompress,
    };
    function serve(req, res) {
        const coding = req.url.slice(1);
        if (coding === 'port') return res.end(`${req.socket.remotePort}`);
        if (coding === 'cut') {
            res.removeHeader('Transfer-Encoding');
            return res.write('half', () => process.exit());
        }
        res.setHeader('Content-Encoding', coding);
        req.pipe(encoders[coding]()).pipe(res);
    }
    const identity = { key: fs.readFileSync('key.pem'), cert: fs.readFileSync('cert.pem') };
    require('http').createServer(serve).listen(+process.argv[1], '127.0.0.1', () =>
        require('https').createServer(identity, serve).listen(+process.argv[2], '127.0.0.1'));
";

#[test]
#[ignore = "needs node and openssl"]
fn node_plain_and_over_tls() {
    let event_loop = TestLoop::new();
    let ((folder, options), [plain, secure]) = (certified(&event_loop), free_addresses());
    let ports = [plain, secure].map(|address| address.port().to_string());
    let node = Running::start(folder.path(), "node", &["-e", NODE_SERVER, &ports[0], &ports[1]]);
    let (_node, client) = (node.listening_on(&event_loop, secure), Client::new(options));
    for url in [format!("http://{plain}"), format!("https://{secure}")] {
        for coding in [
            "gzip",
            "deflate",
            #[cfg(feature = "brotli")]
            "br",
        ] {
            let request = client.request("post", format!("{url}/{coding}"));
            pattern(MIB).chunks(100_000).for_each(|piece| _ = request.write(piece));
            let response = event_loop.wait(request.send("")).unwrap();
            assert!(event_loop.wait(response.bytes()).unwrap() == pattern(MIB), "{url}/{coding}");
        }
        // Node announces five seconds. Only our clock moves, so it is we who give the connection up.
        let _keeps_it_turning = tidewheel::remote();
        let ports = [0, 3, 5].map(|seconds| {
            event_loop.pass(crate::support::secs(seconds));
            event_loop
                .wait(text_of(client.request("POST", format!("{url}/port")).send("")))
                .unwrap()
        });
        assert!(ports[0] == ports[1] && ports[1] != ports[2], "{ports:?}");
    }
    let cut = event_loop.wait(text_of(client.fetch(format!("https://{secure}/cut")))).unwrap_err();
    assert!(cut.to_string().contains("close_notify"), "{cut}");
}

fn http2_client(options: ClientOptions) -> Client {
    Client::new(ClientOptions { http2: Http2::PriorKnowledge, ..options })
}

/// The texts that come back for `count` POSTs that start at once.
fn post_at_once(event_loop: &TestLoop, client: &Client, url: &str, count: usize) -> Vec<String> {
    let post = |n: usize| {
        client.request("POST", url).send(n.to_string()).and_then(|response| {
            let response = response.unwrap();
            assert_eq!((response.version(), response.status()), ("HTTP/2.0", 200));
            response.text()
        })
    };
    event_loop.wait(Promise::all((0..count).map(post))).into_iter().map(Result::unwrap).collect()
}

#[test]
#[ignore = "needs nginx and openssl"]
fn nginx_over_http2() {
    let event_loop = TestLoop::new();
    let (folder, options) = certified(&event_loop);
    let (_nginx, urls) = start_nginx(&event_loop, folder.path(), "http2");
    for url in urls {
        let client = http2_client(options.clone());
        // It sends GOAWAY after every 50 requests.
        let connections = post_at_once(&event_loop, &client, &format!("{url}/connection"), 1000);
        assert_eq!(connections.iter().collect::<std::collections::BTreeSet<_>>().len(), 20);
        check_nginx(&event_loop, &client, &url);
        let too_large = client.request("PUT", format!("{url}/uploads/b")).send(pattern(20 * MIB));
        assert!(event_loop.wait(text_of(too_large)).unwrap().contains("413"));
    }
}

#[test]
#[ignore = "needs nghttpd and openssl"]
fn nghttpd_with_padding_trailers_and_small_windows() {
    let event_loop = TestLoop::new();
    let ((folder, options), [plain, secure]) = (certified(&event_loop), free_addresses());
    for (scheme, address, identity) in
        [("http", plain, "--no-tls"), ("https", secure, "key.pem cert.pem")]
    {
        let arguments = format!(
            "-a 127.0.0.1 --echo-upload --trailer=sum:1 -b 30 -m 7 -w 14 -c 100 {} {identity}",
            address.port()
        );
        let nghttpd =
            Running::start(folder.path(), "nghttpd", &arguments.split(' ').collect::<Vec<_>>());
        let _nghttpd = nghttpd.listening_on(&event_loop, address);
        let (client, url) = (http2_client(options.clone()), format!("{scheme}://{address}/"));
        let texts = post_at_once(&event_loop, &client, &url, 2000);
        assert!(texts.iter().enumerate().all(|(n, text)| *text == n.to_string()));
        let response =
            event_loop.wait(client.request("PUT", &url).trailer("a", "b").send("c")).unwrap();
        assert_eq!(event_loop.wait(response.text()).unwrap(), "c");
        assert_eq!(response.trailers().unwrap().get("sum"), Some("1"));
        stress::run(&event_loop, &client, &url, 6, 100);
    }
}

const NODE_HTTP2_SERVER: &str = "
    const [fs, http2] = [require('fs'), require('http2')];
    let refusals = 0;
    function serve(stream, head) {
        stream.on('error', () => {});
        if (stream.closed || stream.destroyed) return;
        if (head[':path'] === '/busy' && ++refusals % 3) return stream.close(7);
        if (head[':path'] === '/closing') stream.session.close();
        stream.additionalHeaders({ ':status': 103, link: '</a>' });
        stream.respond({ ':status': 200 }, { waitForTrailers: true });
        if (head[':path'] === '/cut') return stream.write('half', () => stream.destroy(new Error()));
        let trailers = {};
        stream.on('trailers', it => trailers = it).on('wantTrailers', () => stream.sendTrailers(trailers));
        stream.pipe(stream);
    }
    const options = {
        key: fs.readFileSync('key.pem'), cert: fs.readFileSync('cert.pem'), maxSessionMemory: 100,
    };
    http2.createServer(options).on('stream', serve).listen(+process.argv[1], '127.0.0.1', () =>
        http2.createSecureServer(options).on('stream', serve).listen(+process.argv[2], '127.0.0.1'));
";

#[test]
#[ignore = "needs node and openssl"]
fn node_over_http2() {
    let event_loop = TestLoop::new();
    let ((folder, options), [plain, secure]) = (certified(&event_loop), free_addresses());
    let ports = [plain, secure].map(|address| address.port().to_string());
    let node =
        Running::start(folder.path(), "node", &["-e", NODE_HTTP2_SERVER, &ports[0], &ports[1]]);
    let (_node, client) = (node.listening_on(&event_loop, secure), http2_client(options));
    for url in [format!("http://{plain}"), format!("https://{secure}")] {
        for (path, count) in [("/", 500), ("/busy", 1), ("/closing", 10)] {
            let texts = post_at_once(&event_loop, &client, &format!("{url}{path}"), count);
            assert!(texts.iter().enumerate().all(|(n, text)| *text == n.to_string()));
        }
        let response =
            event_loop.wait(client.request("PUT", &url).trailer("Sum", "1").send("a")).unwrap();
        assert_eq!(event_loop.wait(response.text()).unwrap(), "a");
        assert_eq!(response.trailers().unwrap().get("sum"), Some("1"));
        let cut = event_loop.wait(text_of(client.fetch(format!("{url}/cut")))).unwrap_err();
        assert!(cut.to_string().contains("INTERNAL_ERROR"), "{cut}");
        stress::run(&event_loop, &client, &url, 7, 100);
    }
}

#[test]
#[ignore = "needs tinyproxy, nginx and openssl"]
fn through_tinyproxy() {
    let event_loop = TestLoop::new();
    let (folder, options) = certified(&event_loop);
    let ((_nginx, urls), [address]) =
        (start_nginx(&event_loop, folder.path(), ""), free_addresses());
    let config = format!(
        "Listen 127.0.0.1\nPort {}\nBasicAuth me secret\nLogLevel Critical\n",
        address.port()
    );
    std::fs::write(folder.path().join("tinyproxy.conf"), config).unwrap();
    let tinyproxy = Running::start(folder.path(), "tinyproxy", &["-d", "-c", "tinyproxy.conf"]);
    let _tinyproxy = tinyproxy.listening_on(&event_loop, address);
    let [client, stranger] = ["me:secret@", ""].map(|credentials| {
        let proxy = Proxy::new(&format!("http://{credentials}{address}")).unwrap();
        Client::new(ClientOptions { proxy, ..options.clone() })
    });

    urls.iter().for_each(|url| check_nginx(&event_loop, &client, url));
    assert_eq!(event_loop.wait(stranger.fetch(&urls[0])).unwrap().status(), 407);
    assert!(event_loop.wait(stranger.fetch(&urls[1])).unwrap_err().to_string().contains("407"));

    let server =
        crate::http::serve(|req, res| _ = websocket::accept(&req, &res).unwrap().send("first"));
    let url = format!("ws://{}", server.local_addr().unwrap());
    let peer = event_loop.wait(websocket::connect_with(&client, &url, &[])).unwrap();
    assert!(format!("{:?}", event_loop.wait(peer.next_message())).contains("first"));
    assert!(event_loop.wait(websocket::connect_with(&stranger, &url, &[])).is_err());
}

#[test]
#[ignore = "needs curl and openssl"]
fn curl_is_served_with_a_certificate_that_openssl_signed_with_its_own_key() {
    let (event_loop, folder) = (TestLoop::new(), tempfile::tempdir().unwrap());
    let folder = folder.path();
    openssl(
        &event_loop,
        folder,
        "req -newkey rsa:2048 -nodes -keyout key.pem -out csr.pem -subj /CN=127.0.0.1",
    );
    openssl(&event_loop, folder, "x509 -req -in csr.pem -signkey key.pem -out cert.pem");
    let identity =
        tls::Identity::from_pem_files(folder.join("cert.pem"), folder.join("key.pem")).unwrap();
    let server = http::create_server(crate::http::hello)
        .listen_tls("127.0.0.1:0", &tls::ServerConfig::new(identity));
    let url = format!("https://{}", server.unwrap().local_addr().unwrap());
    let mut curl = Running::start(folder, "curl", &["-qsS", "--cacert", "cert.pem", &url]);
    assert_eq!(curl.output(&event_loop).unwrap(), "hello");
}

/// Node's fetch of `url`, with `options` in JSON.
fn node_fetch(url: &str, options: &str) -> Running {
    let script = "fetch(process.argv[1], JSON.parse(process.argv[2])).then(it => it.text())
        .then(text => process.stdout.write(text, () => process.exit()))";
    Running::start(Path::new("."), "node", &["-e", script, url, options])
}

/// With `--nocapture`, this prints what each of them makes of every reply.
#[test]
#[ignore = "needs curl and node"]
fn an_odd_reply_is_not_refused_or_misread_where_curl_and_node_agree() {
    let event_loop = TestLoop::new();
    for (name, wire, expected) in odd_replies::table() {
        let curl =
            |url: &str| Running::start(Path::new("."), "curl", &["-qsS", "--compressed", url]);
        let [curl, node] =
            [curl, |url: &str| node_fetch(url, r#"{"redirect":"manual"}"#)].map(|start| {
                let server = Scripted::new(&event_loop);
                let mut program = start(&server.url);
                server.accept().0.send(&wire);
                program.output(&event_loop).ok()
            });
        let ours = match expected {
            Expected::Read => Some("ok"),
            Expected::Empty => Some(""),
            Expected::Refused(_) | Expected::RefusedAlone(_) => None,
        };
        println!("{name:36} ours {ours:?}, curl {curl:?}, Node {node:?}");
        if curl.is_some() && curl == node && !matches!(expected, Expected::RefusedAlone(_)) {
            assert_eq!(ours, curl.as_deref(), "{name}");
        }
    }
}

#[test]
#[ignore = "needs curl and node"]
fn an_odd_request_goes_out_as_it_does_from_curl_or_node() {
    let event_loop = TestLoop::new();
    let curl = |arguments: &[&str]| {
        Running::start(Path::new("."), "curl", &[&["-qsgL"], arguments].concat())
    };
    for (method, rest, fields, expected) in odd_requests::TABLE {
        let server = Scripted::new(&event_loop);
        let options = serde_json::json!({ "method": method, "headers": fields });
        let _node = node_fetch(&format!("{}{rest}", server.url), &options.to_string());
        let head = server.accept().1;
        assert!(head.lines().any(|line| line.eq_ignore_ascii_case(expected)), "{expected}: {head}");
    }
    for (location, expected) in odd_requests::LOCATIONS {
        let targets =
            [&(|url: &str| curl(&[url])) as &dyn Fn(&str) -> Running, &|url| node_fetch(url, "{}")]
                .map(|start| {
                    let server = Scripted::new(&event_loop);
                    let _program = start(&format!("{}/a/b?c", server.url));
                    server.accept().0.send(redirect_to(location));
                    server.accept().1.split(' ').nth(1).unwrap().to_owned()
                });
        println!("ours {expected}, curl and Node {targets:?}");
        assert!(
            targets.iter().any(|target| target.eq_ignore_ascii_case(expected)),
            "{expected}: {targets:?}"
        );
    }
}
