//! An axum app that was written for tokio.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::routing::get;
use futures_util::{StreamExt, stream};
use tidewheel::tokio_compat::{with_connect_info, with_tokio};
use tidewheel::{http, net};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tower_http::compression::CompressionLayer;
use tower_http::services::ServeDir;
use tower_http::timeout::TimeoutLayer;

fn serve(router: Router, time_limit: Duration) -> http::Server {
    let timeout = TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, time_limit);
    let router = router.layer(CompressionLayer::new()).layer(timeout);
    let server = http::create_tower_server(with_tokio(with_connect_info(router, ConnectInfo)));
    server.listen("127.0.0.1:0").unwrap()
}

pub async fn tower_https_layers_and_connect_info_work() {
    let (folder, text) = (tempfile::tempdir().unwrap(), "tide ".repeat(200_000));
    std::fs::write(folder.path().join("a.txt"), &text).unwrap();
    let ticks = async || {
        Body::from_stream(stream::iter(["a", "b"]).then(async |tick| {
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok::<_, Infallible>(tick)
        }))
    };
    let router = Router::new()
        .route("/who", get(async |peer: ConnectInfo<SocketAddr>| peer.ip().to_string()))
        .route("/never", get(std::future::pending::<()>))
        .route("/ticks", get(ticks))
        .fallback_service(ServeDir::new(&folder));
    let address = serve(router, Duration::from_secs(2)).local_addr().unwrap();

    with_tokio(async {
        let builder = || reqwest::Client::builder().no_proxy();
        let (client, plain) = (builder().build().unwrap(), builder().no_gzip().build().unwrap());
        let url = |path| format!("http://{address}{path}");
        for (path, status, body) in [
            ("/who", 200, "127.0.0.1"),
            ("/never", 504, ""),
            ("/ticks", 200, "ab"),
            ("/a.txt", 200, &text),
            ("/b.txt", 404, ""),
        ] {
            let response = client.get(url(path)).send().await.unwrap();
            assert_eq!(response.status(), status, "{path}");
            assert!(response.text().await.unwrap() == body, "{path}");
        }
        let zipped = plain.get(url("/a.txt")).header("accept-encoding", "gzip").send().await;
        assert!(zipped.unwrap().bytes().await.unwrap().len() < text.len() / 10);
        let part = plain.get(url("/a.txt")).header("range", "bytes=1-3").send().await;
        assert_eq!(part.unwrap().text().await.unwrap(), "ide");
        let head = plain.head(url("/a.txt")).send().await.unwrap();
        assert_eq!(head.headers()["content-length"], "1000000");
    })
    .await;
}

pub async fn axums_websocket_echoes_and_sees_its_client_leave() {
    const HANDSHAKE: &str = "GET / HTTP/1.1\r\nHost: h\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\
        Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

    let (report, mut endings) = tokio::sync::mpsc::unbounded_channel();
    let echo = async move |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async move |mut socket| {
            socket.send("hello".into()).await.unwrap();
            let ending = loop {
                match socket.recv().await.unwrap() {
                    Ok(message) => socket.send(message).await.unwrap(),
                    Err(error) => break error.to_string(),
                }
            };
            report.send(ending).unwrap();
        })
    };
    let server = serve(Router::new().route("/", get(echo)), Duration::from_secs(30));
    let leavings: [(fn(&net::Socket), _); 2] =
        [(net::Socket::reset, "reset by peer"), (net::Socket::end, "without closing handshake")];
    for (leave, ending) in leavings {
        let socket = net::connect(server.local_addr().unwrap());
        let mut client = BufReader::new(socket.into_async());
        // The first frame is sent without waiting for the 101. Its mask is all zeros.
        client.write_all(&[HANDSHAKE.as_bytes(), b"\x81\x82\0\0\0\0hi"].concat()).await.unwrap();
        let (mut head, mut frames) = (String::new(), [0; 11]);
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(client.read_line(&mut head).await.unwrap(), 0);
        }
        assert!(
            head.starts_with("HTTP/1.1 101") && head.contains("sec-websocket-accept"),
            "{head}"
        );
        client.read_exact(&mut frames).await.unwrap();
        assert_eq!(&frames, b"\x81\x05hello\x81\x02hi");
        leave(&socket);
        let seen = endings.recv().await.unwrap();
        assert!(seen.contains(ending), "{seen}");
    }
    // It would wait for a socket that had been left open.
    server.close_within(Duration::MAX).await;
}
