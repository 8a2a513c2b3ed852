//! Other people's clients, unchanged.

use std::time::Duration;

use futures_util::future::join_all;
use hyper::client::conn::http2;
use hyper_util::rt::TokioIo;
use redis::aio::MultiplexedConnection;
use redis::{AsyncCommands, AsyncConnectionConfig};
use redis_link::testing::Redis;
use sqlx::postgres::PgPoolOptions;
use tidewheel::tokio_compat::{LoopExecutor, LoopTimer, with_tokio};
use tidewheel::{http, net, sleep, spawn};

use crate::postgres::Postgres;

pub async fn redis_runs_on_the_loops_socket() {
    let mut server = Redis::start(None);
    let socket = net::connect(("127.0.0.1", server.port)).into_send();
    let (info, config) = (Default::default(), AsyncConnectionConfig::new());
    let (mut redis, driver) =
        MultiplexedConnection::new_with_config(&info, socket, config.set_response_timeout(None))
            .await
            .unwrap();
    let driver = spawn(driver);

    let large = vec![7; 3 << 20];
    redis.set::<_, _, ()>("large", &large).await.unwrap();
    assert!(redis.get::<_, Vec<u8>>("large").await.unwrap() == large);
    let counts = join_all((0..500).map(async |_| redis.clone().incr("count", 1).await.unwrap()));
    let mut counts: Vec<u32> = counts.await;
    counts.sort();
    assert!(counts.into_iter().eq(1..=500));

    server.kill();
    for _ in 0..2 {
        assert!(redis.get::<_, u32>("count").await.unwrap_err().is_connection_dropped());
    }
    drop(redis);
    driver.await;
}

pub async fn hypers_http2_client_runs_on_the_loop() {
    let server = http::create_async_server(async |req, res| {
        // Long enough for several of hyper's pings.
        sleep(Duration::from_millis(50)).await;
        res.header("length", req.bytes().await?.len().to_string()).end("");
        Ok(())
    });
    let address = server.listen("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut builder = http2::Builder::new(LoopExecutor);
    builder.timer(LoopTimer).keep_alive_interval(Duration::from_millis(10));
    let socket = TokioIo::new(net::connect(address).into_async());
    let (sender, driver) = builder.handshake(socket).await.unwrap();
    let driver = spawn(driver);
    join_all((0..20).map(async |index| {
        let body = "x".repeat(index * 10_000);
        let request = hyper::Request::post(format!("http://{address}/")).body(body).unwrap();
        let response = sender.clone().send_request(request).await.unwrap();
        assert_eq!(response.headers()["length"], (index * 10_000).to_string());
    }))
    .await;
    drop(sender);
    driver.await.unwrap();
}

pub async fn sqlx_and_reqwest_work_inside_a_handler() {
    let postgres = Postgres::new();
    // With one connection, a handler that failed to give it back would stop the next.
    let pool = with_tokio(PgPoolOptions::new().max_connections(1).connect(&postgres.url())).await;
    let (pool, client) = (pool.unwrap(), reqwest::Client::builder().no_proxy().build().unwrap());

    let upstream = http::create_server(|req, res| match req.path() {
        "/21" => res.end("21"),
        _ => sleep(Duration::from_secs(3600)).then(move |()| res.end("0")),
    });
    let upstream = upstream.listen("127.0.0.1:0").unwrap().local_addr().unwrap();
    let same_client = client.clone();
    let server = http::create_async_server(move |req, res| {
        let (pool, client) = (pool.clone(), same_client.clone());
        with_tokio(async move {
            let mut transaction = pool.begin().await?;
            let limit = Duration::from_millis(if req.path() == "/21" { 30_000 } else { 20 });
            let request = client.get(format!("http://{upstream}{}", req.path())).timeout(limit);
            let number: i32 = request.send().await?.text().await?.parse()?;
            let query = sqlx::query_scalar::<_, i32>("SELECT 2 * $1").bind(number);
            res.end(query.fetch_one(&mut *transaction).await?.to_string());
            Ok(())
        })
    });
    let address = server.listen("127.0.0.1:0").unwrap().local_addr().unwrap();
    let get = |path| {
        let request = client.get(format!("http://{address}{path}"));
        with_tokio(async { request.send().await?.error_for_status()?.text().await })
    };
    for _ in 0..2 {
        assert_eq!(get("/21").await.unwrap(), "42");
        assert_eq!(get("/never").await.unwrap_err().status().unwrap(), 500);
        postgres.stop("fast").unwrap();
        postgres.start();
    }
    assert_eq!(get("/21").await.unwrap(), "42");
}
