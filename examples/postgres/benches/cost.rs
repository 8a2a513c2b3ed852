//! What each library of `docs/tokio-libraries.md` costs on this loop, beside the same code on a
//! tokio runtime with one thread. It needs PostgreSQL, Redis and h2load.
//!
//!     cargo bench -p postgres-example --bench cost [-- PART_OF_A_NAME]
//!
//! The other side of each exchange is another process, so the CPU time is the library's and the
//! runtime's alone, on all their threads.

#[path = "../tests/suite/postgres.rs"]
mod postgres;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::Instant;

use axum::Router;
use cpu_time::ProcessTime;
use futures_util::future::join_all;
use hyper_util::rt::TokioIo;
use postgres::Postgres;
use redis::aio::MultiplexedConnection;
use redis_link::testing::{Process, Redis, free_port, wait_until};
use tidewheel::tokio_compat::with_tokio;
use tidewheel::{EventLoop, http, net};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

const OPERATIONS: usize = 6400;
const ROUNDS: usize = 5;

/// Microseconds for one operation, by the clock and of CPU.
type Cost = [f64; 2];

async fn time(work: impl Future) -> Cost {
    let (clock, cpu) = (Instant::now(), ProcessTime::now());
    work.await;
    [clock.elapsed(), cpu.elapsed()].map(|time| time.as_secs_f64() * 1e6 / OPERATIONS as f64)
}

#[derive(Clone, Copy)]
struct Run {
    is_on_tokio: bool,
    at_once: usize,
}

impl Run {
    fn block_on(self, work: impl Future<Output = Cost>) -> Cost {
        if !self.is_on_tokio {
            return EventLoop::new().unwrap().block_on(work).unwrap();
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        tokio::task::LocalSet::new().block_on(&runtime, work)
    }

    /// Starts `work` as a task, and returns a future of its result.
    fn spawn<T: 'static, F: Future<Output = T> + 'static>(
        self,
        work: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let task = async { _ = sender.send(work.await) };
        match self.is_on_tokio {
            true => drop(tokio::task::spawn_local(task)),
            false => drop(tidewheel::spawn(task)),
        }
        async { receiver.await.unwrap() }
    }

    /// Times `operation` in tasks that have each done it once already, to open their connections.
    async fn repeat(self, operation: impl AsyncFn() + Clone + 'static) -> Cost {
        let in_each_task = |count| {
            join_all(vec![operation.clone(); self.at_once].into_iter().map(move |operation| {
                self.spawn(async move {
                    for _ in 0..count {
                        operation().await;
                    }
                })
            }))
        };
        in_each_task(1).await;
        time(in_each_task(OPERATIONS / self.at_once)).await
    }

    async fn wrap_if_needed<T>(self, work: impl Future<Output = T>) -> T {
        if self.is_on_tokio { work.await } else { with_tokio(work).await }
    }

    async fn load(self, address: SocketAddr) -> Cost {
        let mut h2load = Command::new("h2load");
        h2load.args(["--h1", "-n", &OPERATIONS.to_string(), "-c", &self.at_once.to_string()]);
        h2load.arg(format!("http://{address}/"));
        let (sender, receiver) = tokio::sync::oneshot::channel();
        time(async {
            std::thread::spawn(move || sender.send(h2load.output().unwrap().stdout));
            let report = String::from_utf8(receiver.await.unwrap()).unwrap();
            assert!(report.contains(&format!("{OPERATIONS} 2xx")), "{report}");
        })
        .await
    }
}

async fn connect_on_tokio(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

async fn tokio_postgres(
    run: Run,
    url: &str,
    socket: impl AsyncRead + AsyncWrite + Unpin + 'static,
) -> Cost {
    let config: tokio_postgres::Config = url.parse().unwrap();
    let (client, driver) = config.connect_raw(socket, tokio_postgres::NoTls).await.unwrap();
    drop(run.spawn(driver));
    let shared = std::rc::Rc::new((client.prepare("SELECT 1").await.unwrap(), client));
    run.repeat(async move || drop(shared.1.query_one(&shared.0, &[]).await.unwrap())).await
}

async fn redis(run: Run, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Cost {
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let (redis, driver) =
        MultiplexedConnection::new_with_config(&Default::default(), socket, config).await.unwrap();
    drop(run.spawn(driver));
    run.repeat(async move || redis::cmd("PING").exec_async(&mut redis.clone()).await.unwrap()).await
}

async fn sqlx(run: Run, url: &str) -> Cost {
    let pool = run.wrap_if_needed(sqlx::PgPool::connect(url)).await.unwrap();
    let same_pool = pool.clone();
    let query = async move || {
        run.wrap_if_needed(sqlx::query("SELECT 1").fetch_one(&same_pool)).await.unwrap();
    };
    let cost = run.repeat(query).await;
    run.wrap_if_needed(pool.close()).await;
    cost
}

async fn reqwest(run: Run, port: u16) -> Cost {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    run.repeat(async move || {
        let request = client.get(format!("http://127.0.0.1:{port}/"));
        run.wrap_if_needed(async { request.send().await?.bytes().await }).await.unwrap();
    })
    .await
}

async fn hyper(run: Run) -> Cost {
    async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin) {
        let hello = async |_| Ok::<_, Infallible>(hyper::Response::new("hello".to_owned()));
        let (builder, socket) = (hyper::server::conn::http1::Builder::new(), TokioIo::new(socket));
        _ = builder.serve_connection(socket, hyper::service::service_fn(hello)).await;
    }
    if !run.is_on_tokio {
        let server = net::create_server(move |socket| drop(run.spawn(serve(socket.into_async()))));
        return run.load(server.listen("127.0.0.1:0").unwrap().local_addr().unwrap()).await;
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    drop(run.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            drop(run.spawn(serve(socket)));
        }
    }));
    run.load(address).await
}

async fn axum(run: Run) -> Cost {
    let (status, limit) = (hyper::StatusCode::GATEWAY_TIMEOUT, std::time::Duration::from_secs(9));
    let router = Router::new()
        .route("/", axum::routing::get(async || "hello"))
        .layer(tower_http::timeout::TimeoutLayer::with_status_code(status, limit))
        .with_state(());
    if !run.is_on_tokio {
        let server = http::create_tower_server(with_tokio(router));
        return run.load(server.listen("127.0.0.1:0").unwrap().local_addr().unwrap()).await;
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    run.load(address).await
}

/// Prints a row of medians. The two sides take turns, so that a busy moment falls on both.
fn compare(name: &str, measure: impl AsyncFn(Run) -> Cost) {
    if std::env::args().skip(1).any(|part| part != "--bench" && !name.contains(&part)) {
        return;
    }
    print!("| {name} |");
    for at_once in [1, 32] {
        let runs = [false, true].map(|is_on_tokio| Run { is_on_tokio, at_once });
        let mut rounds = [(); ROUNDS].map(|()| runs.map(|run| run.block_on(measure(run))));
        for side in 0..2 {
            let [clock, cpu] = [0, 1].map(|kind| {
                rounds.sort_by(|a, b| a[side][kind].total_cmp(&b[side][kind]));
                rounds[ROUNDS / 2][side][kind]
            });
            print!(" {clock:.1} ({cpu:.1}) |");
        }
    }
    println!();
}

/// Starts this program again, as the server that reqwest calls.
fn start_upstream(port: u16) -> Process {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("UPSTREAM_PORT", port.to_string()).stdout(Stdio::null());
    let process = Process(command.spawn().unwrap());
    wait_until("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

fn main() -> std::io::Result<()> {
    if let Ok(port) = std::env::var("UPSTREAM_PORT") {
        let address = format!("127.0.0.1:{port}");
        return tidewheel::run(|| {
            http::create_server(|_, res| res.end("hello")).listen(address.as_str()).map(drop)
        });
    }
    assert!(Postgres::is_installed() && Redis::is_installed(), "this needs PostgreSQL and Redis");
    let (database, cache, port) = (Postgres::new(), Redis::start(None), free_port());
    let (url, _upstream) = (database.url(), start_upstream(port));
    let connect = |port| net::connect(("127.0.0.1", port));

    println!(
        "| Library | Here, 1 at once | tokio | Here, 32 at once | tokio |\n|---|---|---|---|---|"
    );
    compare("tokio-postgres", async |run| match run.is_on_tokio {
        true => tokio_postgres(run, &url, connect_on_tokio(database.port).await).await,
        false => tokio_postgres(run, &url, connect(database.port).into_async()).await,
    });
    compare("redis", async |run| match run.is_on_tokio {
        true => redis(run, connect_on_tokio(cache.port).await).await,
        false => redis(run, connect(cache.port).into_send()).await,
    });
    compare("hyper", hyper);
    compare("axum", axum);
    compare("sqlx", async |run| sqlx(run, &url).await);
    compare("reqwest", async |run| reqwest(run, port).await);
    Ok(())
}
