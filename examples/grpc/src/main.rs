//! A gRPC service, written with tonic and served by this crate's HTTP/2 server.
//!
//!     cargo run --release -p grpc-example [ADDRESS]
//!
//! Then, in this package's folder:
//!
//!     grpcurl -plaintext -proto numbers.proto -d '{"value": 3}' localhost:50051 numbers.Numbers/CountDown

#[path = "../../support/mod.rs"]
mod support;

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use proto::numbers_server::{Numbers, NumbersServer};
use proto::{Division, Number};
use tidewheel::{http, sleep, spawn_sendable};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

mod proto {
    tonic::include_proto!("numbers");
}

type Reply<T> = Result<Response<T>, Status>;

struct Calculator;

#[tonic::async_trait]
impl Numbers for Calculator {
    /// An error before any message is a response that is all head, which gRPC calls trailers-only.
    async fn divide(&self, request: Request<Division>) -> Reply<Number> {
        let Division { dividend, divisor } = request.into_inner();
        let undefined =
            || Status::invalid_argument(format!("cannot divide {dividend} by {divisor}"));
        Ok(Response::new(Number { value: dividend.checked_div(divisor).ok_or_else(undefined)? }))
    }

    type CountDownStream = BoxStream<Number>;

    async fn count_down(&self, request: Request<Number>) -> Reply<BoxStream<Number>> {
        let numbers = stream::iter((1..=request.into_inner().value).rev()).then(async |value| {
            // tonic wants `Send` futures, and the loop's promises are not.
            spawn_sendable(|| sleep(Duration::from_millis(100))).await;
            Ok(Number { value })
        });
        Ok(Response::new(Box::pin(numbers)))
    }

    async fn sum(&self, request: Request<Streaming<Number>>) -> Reply<Number> {
        let numbers = request.into_inner();
        let value = numbers.try_fold(0, async |total, number| add(total, number)).await?;
        Ok(Response::new(Number { value }))
    }

    type RunningTotalStream = BoxStream<Number>;

    /// An error after the first message goes in the response's trailers.
    async fn running_total(&self, request: Request<Streaming<Number>>) -> Reply<BoxStream<Number>> {
        let mut total = 0;
        let totals = request.into_inner().map(move |number| {
            total = add(total, number?)?;
            Ok(Number { value: total })
        });
        Ok(Response::new(Box::pin(totals)))
    }
}

fn add(total: i32, number: Number) -> Result<i32, Status> {
    total.checked_add(number.value).ok_or_else(|| Status::out_of_range("the total is too large"))
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:50051", |address| {
        let server = http::create_tower_server(NumbersServer::new(Calculator));
        // A caller's stream may rest between messages for far longer than an upload should.
        let progress_timeout = Duration::from_secs(3600);
        server.set_limits(http::Limits { progress_timeout, ..Default::default() });
        Ok(server.listen(address)?.local_addr())
    })
}
