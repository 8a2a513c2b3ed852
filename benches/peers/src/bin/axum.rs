//! The router of examples/axum, on one tokio thread. Usage: axum http ADDR
use axum::routing::{get, post};
use axum::{Json, Router, extract::Path};
use std::time::Duration;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let router = Router::new()
        .route("/", get(async || "Hello world!"))
        .route("/hello/{name}", get(async |Path(name): Path<String>| format!("Hello, {name}!\n")))
        .route(
            "/sum",
            post(async |Json(numbers): Json<Vec<f64>>| Json(numbers.iter().sum::<f64>())),
        )
        .route("/slow", get(|| tokio::time::sleep(Duration::from_millis(200))));
    axum::serve(peers::listen(&peers::args().1), router).await.unwrap();
}
