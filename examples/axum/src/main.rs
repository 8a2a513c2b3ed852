//! An axum router on this loop, with no tokio in the build.
//!
//!     cargo run --release -p axum-example [ADDRESS]
//!
//! Try `curl localhost:8000/hello/you`, `curl localhost:8000/slow`, and
//! `curl --json '[1, 2, 3]' localhost:8000/sum`.

#[path = "../../support/mod.rs"]
mod support;

use std::time::Duration;

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tidewheel::http;

async fn sum(Json(numbers): Json<Vec<f64>>) -> Json<Value> {
    Json(json!({ "sum": numbers.iter().sum::<f64>() }))
}

/// axum wants `Send` futures, and the loop's promises are not. `spawn_sendable` bridges the two.
async fn slow() -> &'static str {
    tidewheel::spawn_sendable(|| tidewheel::sleep(Duration::from_millis(200))).await;
    "Sorry for the wait.\n"
}

fn main() -> std::process::ExitCode {
    support::serve("127.0.0.1:8000", |address| {
        let router = Router::new()
            .route("/", get(async || "Hello world!"))
            .route(
                "/hello/{name}",
                get(async |Path(name): Path<String>| format!("Hello, {name}!\n")),
            )
            .route("/sum", post(sum))
            .route("/slow", get(slow));
        Ok(http::create_tower_server(router).listen(address)?.local_addr())
    })
}
