use std::io::{ErrorKind, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::JoinHandle;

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

/// A client on a thread of its own. It sends `bytes`, then `stray_bytes` beside TLS, and then a FIN with
/// no `close_notify`. It returns the reply.
fn bare_client(
    address: Option<SocketAddr>,
    certificate: &str,
    bytes: &'static str,
    stray_bytes: &'static [u8],
) -> JoinHandle<std::io::Result<String>> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(builder.with_root_certificates(roots).with_no_client_auth());
    std::thread::spawn(move || {
        let session =
            rustls::ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
        let mut stream = rustls::StreamOwned::new(session, TcpStream::connect(address.unwrap())?);
        stream.write_all(bytes.as_bytes()).and(stream.flush())?;
        stream.sock.write_all(stray_bytes).and(stream.sock.shutdown(Shutdown::Write))?;
        std::io::read_to_string(stream)
    })
}

#[test]
fn a_bare_fin_is_an_end_event_unless_it_cuts_a_record() {
    for (stray_bytes, expected) in
        [(&[][..], ["end", "close"].as_slice()), (&[0x17, 3, 3, 0, 9, 1], &["UnexpectedEof"])]
    {
        let (event_loop, (config, _, certificate), accepted) =
            (TestLoop::new(), configs(), Slot::new());
        let server =
            net::create_server(accepted.filler()).listen_tls("127.0.0.1:0", &config).unwrap();
        let client = bare_client(server.local_addr(), &certificate, "all of it", stray_bytes);
        event_loop.until(|| accepted.is_filled());
        let socket = accepted.take();
        let (record, data) = (record_events(socket), collect_data(socket));
        socket.on_end(record.note("end"));
        event_loop.until(|| record.len() == expected.len());
        assert_eq!(record.all(), expected);
        assert_eq!(*data.borrow(), b"all of it");
        let _ = client.join().unwrap();
    }
}

#[test]
fn a_bare_fin_fails_a_read_of_all_the_bytes() {
    for by_chunk in [false, true] {
        let (event_loop, (config, _, certificate), accepted) =
            (TestLoop::new(), configs(), Slot::new());
        let server =
            net::create_server(accepted.filler()).listen_tls("127.0.0.1:0", &config).unwrap();
        bare_client(server.local_addr(), &certificate, "a", &[]);
        event_loop.until(|| accepted.is_filled());
        let socket = accepted.take();
        let error = if by_chunk {
            assert_eq!(event_loop.wait(socket.next_chunk()).unwrap().unwrap(), "a");
            event_loop.wait(socket.next_chunk()).unwrap_err()
        } else {
            event_loop.wait(socket.bytes_up_to(100)).unwrap_err()
        };
        assert!(
            error.kind() == ErrorKind::UnexpectedEof && error.to_string().contains("close_notify")
        );
        event_loop.settle();
        assert_eq!(
            event_loop.wait(socket.next_chunk()).unwrap_err().kind(),
            ErrorKind::UnexpectedEof
        );
    }
}

#[test]
fn a_server_answers_a_client_that_half_closes_with_a_bare_fin_and_logs_nothing() {
    let (event_loop, (config, _, certificate)) = (TestLoop::new(), configs());
    let server = http::create_async_server(|req, res| async move {
        res.end(req.bytes().await?);
        Ok(())
    });
    let server = server.listen_tls("127.0.0.1:0", &config).unwrap();
    let request = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody";
    let client = bare_client(server.local_addr(), &certificate, request, &[]);
    event_loop.until(|| client.is_finished() && server.connections() == 0);
    assert!(client.join().unwrap().unwrap().ends_with("\r\n\r\nbody"));
    assert_eq!(crate::support::logged(""), 0);
}

#[test]
fn a_bare_fin_fails_only_a_body_that_has_no_framing() {
    let (event_loop, (config, tls, _)) = (TestLoop::new(), configs());
    let client = Client::new(ClientOptions { tls, ..Default::default() });
    for (rest, says_goodbye, expected) in [
        ("\r\nok", true, Ok("ok".to_owned())),
        ("\r\nok", false, Err(ErrorKind::UnexpectedEof)),
        ("Content-Length: 2\r\n\r\nok", false, Ok("ok".to_owned())),
        ("Transfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", false, Ok("ok".to_owned())),
    ] {
        let server = net::create_server(move |socket| {
            socket.on_data(move |_| {
                socket.write(format!("HTTP/1.1 200 OK\r\n{rest}"));
                if says_goodbye { socket.end() } else { socket.destroy() }
            })
        });
        let address = server.listen_tls("127.0.0.1:0", &config).unwrap().local_addr().unwrap();
        let text = event_loop.wait(text_of(client.fetch(format!("https://{address}"))));
        assert_eq!(text.map_err(|error| error.kind()), expected, "{rest}");
    }
}

/// The error of a handshake with a server that has `identity`, or else how long its chain was.
fn handshake(
    event_loop: &TestLoop,
    identity: Identity,
    trusted: &str,
    name: &str,
) -> Result<usize, String> {
    let address = echo_server(&ServerConfig::new(identity)).local_addr().unwrap();
    let socket = tls::connect_as(address, name, &ClientConfig::trusting(trusted).unwrap());
    let error = close_error(socket);
    event_loop.until(|| error.is_filled() || socket.tls_session().is_some());
    socket.tls_session().map(|session| session.peer_certificates.len()).ok_or_else(|| error.take())
}

/// A certificate for `a.test` that calls itself an authority, as one from `openssl req -x509` does.
fn authority(years: std::ops::Range<i32>) -> rcgen::CertifiedIssuer<'static, rcgen::KeyPair> {
    let mut params = rcgen::CertificateParams::new(["a.test".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::OrganizationName, "authority");
    params.not_before = rcgen::date_time_ymd(years.start, 1, 1);
    params.not_after = rcgen::date_time_ymd(years.end, 1, 1);
    rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn a_servers_own_certificate_can_be_trusted_but_its_name_and_dates_still_count() {
    let (event_loop, other) = (TestLoop::new(), authority(2000..3000).pem());
    for (years, name, is_trusted, fault) in [
        (2000..3000, "a.test", true, None),
        (2000..3000, "b.test", true, Some("not valid for name")),
        (2000..2001, "a.test", true, Some("expired")),
        (2999..3000, "a.test", true, Some("not valid yet")),
        (2000..3000, "a.test", false, Some("no trusted authority")),
    ] {
        let own = authority(years);
        let identity = Identity::from_pem(own.pem(), own.key().serialize_pem()).unwrap();
        let trusted = if is_trusted { other.clone() + &own.pem() } else { other.clone() };
        match (handshake(&event_loop, identity, &trusted, name), fault) {
            (Err(error), Some(fault)) => assert!(error.contains(fault), "{error}"),
            (outcome, _) => assert_eq!((outcome, fault), (Ok(1), None)),
        }
    }
}

#[test]
fn a_chain_loads_whole_however_its_files_were_joined() {
    let (event_loop, issuer) = (TestLoop::new(), authority(2000..3000));
    let key = rcgen::KeyPair::generate().unwrap();
    let params = rcgen::CertificateParams::new(["b.test".to_owned()]).unwrap();
    let (leaf, next) = (params.signed_by(&key, &issuer).unwrap().pem(), issuer.pem());
    let load = |chain: String| Identity::from_pem(chain, key.serialize_pem());
    for chain in [
        format!("{}{next}", leaf.trim_end()),
        format!("\u{feff}{leaf}\u{feff}{next}"),
        format!("\u{feff}{}\u{feff}{next}", leaf.trim_end()),
        format!("{leaf}{next}").replace('\n', "\r\n    "),
    ] {
        let identity = load(chain).unwrap();
        for trusted in [&next, &leaf] {
            assert_eq!(handshake(&event_loop, identity.clone(), trusted, "b.test"), Ok(2));
        }
    }
    for chain in [
        format!("{leaf}{}", &next[1..]),
        format!("{leaf}{}\n{next}", &next[..92]),
        format!("{leaf}{}", next.replace("CERTIFICATE", "TRUSTED CERTIFICATE")),
    ] {
        assert!(load(chain).unwrap_err().to_string().contains("BEGIN CERTIFICATE"));
    }
}

/// From `openssl x509 -req -signkey`, for this test alone.
const VERSION_1: &str = "\
-----BEGIN CERTIFICATE-----
MIIBGTCBwQIUeF/9RkDJ9MPscmNCuvTWFHEpSdcwCgYIKoZIzj0EAwIwDzENMAsG
A1UEAwwEdGVzdDAgFw0yNzAxMDQxNzI1NThaGA8yMTI2MTIxMTE3MjU1OFowDzEN
MAsGA1UEAwwEdGVzdDBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABIOukljpoBak
noWv99bBKol+7g7LC/bJsS3IQ8POV+HqAC89fHeAiOXY3RyER4y3ch6aKHtJNMOd
OuNj9UsI/I0wCgYIKoZIzj0EAwIDRwAwRAIgThnyswaC/O14QoMdPkOG8SfnCj76
/40I98sIqatdTpcCICtdqGozxpOI/zA1oGVrziBPA8DuzCByM2RvFZ2VmiLJ
-----END CERTIFICATE-----
-----BEGIN PRIVATE KEY-----
MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgkD9Lr1p7l6nqfHdG
qSJPdUawHXun5/B4Vneoe3tj5S+hRANCAASDrpJY6aAWpJ6Fr/fWwSqJfu4Oywv2
ybEtyEPDzlfh6gAvPXx3gIjl2N0chEeMt3Iemih7STTDnTrjY/VLCPyN
-----END PRIVATE KEY-----
";

#[test]
fn a_certificate_of_version_1_is_served_though_our_client_explains_that_it_names_no_host() {
    let (event_loop, identity) =
        (TestLoop::new(), Identity::from_pem(VERSION_1, VERSION_1).unwrap());
    assert!(
        handshake(&event_loop, identity, VERSION_1, "test").unwrap_err().contains("subjectAltName")
    );
    let other_key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    assert!(
        Identity::from_pem(VERSION_1, other_key).unwrap_err().to_string().contains("not the first")
    );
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
