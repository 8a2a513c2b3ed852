use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use tidewheel::http::{self, Client, ClientOptions};
use tidewheel::tls::{self, ClientConfig, Identity, ServerConfig, rustls};
use tidewheel::{net, websocket};

use crate::client::text_of;
use crate::net::{close_error, collect_data, record_events};
use crate::support::{Example, Peer, Record, Slot, TestLoop, pattern, secs};

fn configs() -> (ServerConfig, ClientConfig, String) {
    let (identity, certificate) = Identity::self_signed(&["localhost", "127.0.0.1"]).unwrap();
    (ServerConfig::new(identity), ClientConfig::trusting(&certificate).unwrap(), certificate)
}

fn echo_server(config: &ServerConfig) -> net::Server {
    net::create_server(|socket| drop(socket.pipe(socket)))
        .listen_tls("127.0.0.1:0", config)
        .unwrap()
}

#[test]
fn six_megabytes_pass_each_way_with_pauses() {
    let (event_loop, (server, trust, _)) = (TestLoop::new(), configs());
    let server = echo_server(&server);
    let client = tls::connect(server.local_addr().unwrap(), &trust);
    let (record, data) = (record_events(client), collect_data(client));
    client.on_data(move |_| client.pause());
    client.on_connect(move || client.set_keep_alive(Some(secs(60))).unwrap());
    client.write(pattern(6_000_000));
    client.end();
    event_loop.until(|| {
        event_loop.settle();
        client.resume();
        record.has("close")
    });
    assert!(*data.borrow() == pattern(6_000_000) && record.all()[0] == "connect");
    server.close();
    event_loop.finish();
}

#[test]
fn a_bad_certificate_or_peer_says_why() {
    let (event_loop, (server, trust, _), (_, other_trust, _)) =
        (TestLoop::new(), configs(), configs());
    let address = echo_server(&server).local_addr().unwrap();
    let plain = http::create_server(crate::http::hello)
        .listen("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();

    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let key = rcgen::KeyPair::generate().unwrap();
    let old = params.self_signed(&key).unwrap().pem();
    let expired =
        echo_server(&ServerConfig::new(Identity::from_pem(&old, key.serialize_pem()).unwrap()))
            .local_addr()
            .unwrap();

    for (socket, causes) in [
        (
            tls::connect(address, &ClientConfig::default()),
            &["no trusted authority", "system's roots"][..],
        ),
        (tls::connect(address, &other_trust), &["invalid peer certificate"]),
        (tls::connect_as(address, "other.test", &trust), &["not valid for name \"other.test\""]),
        (tls::connect(expired, &ClientConfig::trusting(old).unwrap()), &["expired"]),
        (tls::connect(plain, &trust), &["does not speak TLS"]),
    ]
    .map(|(socket, causes)| ((record_events(socket), close_error(socket)), causes))
    {
        let (record, error) = socket;
        event_loop.until(|| error.is_filled());
        let message = error.take();
        assert!(
            message.starts_with("the TLS handshake with")
                && causes.iter().any(|cause| message.contains(cause))
                && !record.has("connect"),
            "{message}"
        );
    }
}

#[test]
fn the_name_picks_the_certificate_and_a_protocol_is_agreed() {
    let (event_loop, (server, _, _), seen) = (TestLoop::new(), configs(), Slot::new());
    let (named, certificate) = Identity::self_signed(&["*.tide.test"]).unwrap();
    let (fill, config) =
        (seen.filler(), server.identity_for("*.Tide.test", named).protocols(&["b", "a"]));
    let server = net::create_server(move |socket| fill(socket.tls_session().unwrap()))
        .listen_tls("127.0.0.1:0", &config)
        .unwrap();
    let trust = ClientConfig::trusting(certificate).unwrap().protocols(&["a", "b"]);
    let client = tls::connect_as(server.local_addr().unwrap(), "high.tide.test", &trust);
    event_loop.until(|| seen.is_filled());
    let (theirs, ours) = (seen.take(), client.tls_session().unwrap());
    assert_eq!(
        (theirs.server_name.as_deref(), theirs.protocol.as_deref()),
        (Some("high.tide.test"), Some("b"))
    );
    assert_eq!((ours.protocol.as_deref(), ours.peer_certificates.len()), (Some("b"), 1));
}

#[test]
fn a_handshake_has_ten_seconds_and_does_not_delay_a_close() {
    let (event_loop, (config, trust, _)) = (TestLoop::new(), configs());
    let (server, mute) =
        (echo_server(&config), net::create_server(|_| {}).listen("127.0.0.1:0").unwrap());
    let (mut silent, error) = (
        Peer::connect(&event_loop, server.local_addr()),
        close_error(tls::connect(mute.local_addr().unwrap(), &trust)),
    );
    event_loop.pass(secs(9));
    silent.send([0x16]).expect_silence();
    event_loop.pass(secs(1));
    silent.expect_close();
    assert_eq!(error.take(), "the TLS handshake with 127.0.0.1 failed: timed out after 10s");

    let mut silent = Peer::connect(&event_loop, server.local_addr());
    event_loop.until(|| server.connections() == 1);
    assert_eq!(event_loop.wait(server.close()).cut, 0);
    silent.expect_close();
}

#[test]
fn a_bare_fin_is_an_end_unless_it_cuts_a_record() {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    for (stray_bytes, expected) in
        [(&[][..], ["end", "close"].as_slice()), (&[0x17, 3, 3, 0, 9, 1], &["UnexpectedEof"])]
    {
        let (event_loop, (config, _, certificate), accepted) =
            (TestLoop::new(), configs(), Slot::new());
        let address = net::create_server(accepted.filler())
            .listen_tls("127.0.0.1:0", &config)
            .unwrap()
            .local_addr()
            .unwrap();
        let client = std::thread::spawn(move || {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()).unwrap();
            let config = Arc::new(
                rustls::ClientConfig::builder_with_provider(Arc::new(
                    rustls::crypto::aws_lc_rs::default_provider(),
                ))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth(),
            );
            let session =
                rustls::ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
            let mut stream =
                rustls::StreamOwned::new(session, TcpStream::connect(address).unwrap());
            stream.write_all(b"all of it").and(stream.flush()).unwrap();
            stream.sock.write_all(stray_bytes).and(stream.sock.shutdown(Shutdown::Write)).unwrap();
            let _ = stream.read_to_end(&mut Vec::new());
        });
        event_loop.until(|| accepted.is_filled());
        let socket = accepted.take();
        let (record, data) = (record_events(socket), collect_data(socket));
        socket.on_end(record.note("end"));
        event_loop.until(|| record.len() == expected.len());
        assert_eq!(record.all(), expected);
        assert_eq!(*data.borrow(), b"all of it");
        client.join().unwrap();
    }
}

#[test]
fn https_and_wss_are_the_same_server_and_client() {
    let (event_loop, (config, tls, _), record) = (TestLoop::new(), configs(), Record::default());
    let server = http::create_server(|req, res| match req.upgrade() {
        Some(_) => _ = websocket::accept(&req, &res).unwrap().send("first"),
        None => crate::http::echo(req, res),
    });
    let connected = record.note("connection");
    server.on_connection(move |_| connected());
    let port = server.listen_tls("127.0.0.1:0", &config).unwrap().local_addr().unwrap().port();
    let client = Client::new(ClientOptions { tls, ..Default::default() });
    for body in ["a".to_owned(), "b".repeat(1_000_000)] {
        assert!(
            event_loop
                .wait(text_of(
                    client.request("POST", format!("https://localhost:{port}")).send(&body)
                ))
                .unwrap()
                == body
        );
    }
    assert_eq!(record.len(), 1);
    assert!(
        event_loop
            .wait(http::fetch(format!("https://localhost:{port}")))
            .unwrap_err()
            .to_string()
            .contains("handshake with localhost")
    );

    let first = record.clone();
    event_loop
        .wait(websocket::connect_with(&client, format!("wss://localhost:{port}"), &[]))
        .unwrap()
        .on_message(move |message| first.push(format!("{message:?}")));
    event_loop.until(|| record.has("Text(\"first\")"));
}

#[test]
fn pem_files_load_as_people_save_them_or_say_what_is_wrong() {
    let (folder, made) = (
        tempfile::tempdir().unwrap(),
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap(),
    );
    let (certificate, key, other_key) = (
        made.cert.pem(),
        made.signing_key.serialize_pem(),
        rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    let path = folder.path().join("both.pem");
    let load = |text: String| {
        std::fs::write(&path, text).unwrap();
        Identity::from_pem_files(&path, &path).map(drop).map_err(|error| error.to_string())
    };
    for (text, cause) in [
        (certificate.clone(), "private key"),
        (key.clone(), "no PEM certificate"),
        (certificate.clone() + &other_key, "not the first certificate's"),
    ] {
        assert!(
            load(text).is_err_and(|error| error.contains(cause) && error.contains("both.pem")),
            "{cause}"
        );
    }
    assert_eq!(
        Identity::from_pem_files("missing.pem", &path).unwrap_err().kind(),
        ErrorKind::NotFound
    );
    load(format!("a comment\n{key}\n\n{}", certificate.trim_end())).unwrap();
    load(format!("\u{feff}{certificate}{key}").replace('\n', "\r\n")).unwrap();

    let (event_loop, example) =
        (TestLoop::new(), Example::start("https", &[path.to_str().unwrap()]));
    let client = Client::new(ClientOptions {
        tls: ClientConfig::trusting_file(&path).unwrap(),
        ..Default::default()
    });
    assert_eq!(
        event_loop
            .wait(text_of(client.fetch(format!("https://{}", example.address.unwrap()))))
            .unwrap(),
        "Hello world!"
    );
}

#[test]
fn a_handshake_finishes_with_a_large_certificate_and_no_tickets() {
    let event_loop = TestLoop::new();
    for name_count in [150, 200, 400, 900] {
        let names: Vec<_> = (0..name_count)
            .map(|n| format!("host-{n:04}.example.test"))
            .chain(["127.0.0.1".into()])
            .collect();
        let made = rcgen::generate_simple_self_signed(names).unwrap();
        let key =
            rustls::pki_types::PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ));
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        config.send_tls13_tickets = 0;
        let record = record_events(tls::connect(
            echo_server(&config.into()).local_addr().unwrap(),
            &ClientConfig::trusting(made.cert.pem()).unwrap(),
        ));
        event_loop.until(|| record.has("connect"));
    }
}

#[test]
fn a_group_and_a_pipeline_work_over_tls() {
    use tidewheel::{group, pipeline};
    let (event_loop, (config, trust, _), record) = (TestLoop::new(), configs(), Record::default());
    let build = move |_| pipeline::create_server(crate::pipelines::shouting).set_tls(&config);
    let group = group::listen("127.0.0.1:0", group::Layout::Workers(2), build).unwrap();
    let channel =
        crate::pipelines::recording(&record).attach(tls::connect(group.local_addr(), &trust));
    channel.write("quiet".into());
    event_loop.until(|| record.has("QUIET"));
}
