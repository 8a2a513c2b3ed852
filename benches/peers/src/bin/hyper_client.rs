//! The `client` subject in hyper. Usage: hyper_client ADDR BYTES LANES EACH [h2]
use http_body_util::BodyExt;
use peers::fetches::Fetches;
use peers::passes::{self, Stopwatch};

async fn lane(client: peers::Client, fetches: &Fetches) {
    for _ in 0..fetches.each {
        let response = client.get(fetches.url.parse().unwrap()).await.unwrap();
        assert!(response.status().is_success());
        assert!(response.collect().await.unwrap().to_bytes() == fetches.expected);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (fetches, client) = (Fetches::from_args(), peers::client());
    for _ in 0..passes::number(passes::USUAL_PASSES) {
        let stopwatch = Stopwatch::start();
        let lanes = (0..fetches.lanes).map(|_| lane(client.clone(), fetches));
        tokio::task::JoinSet::from_iter(lanes).join_all().await;
        stopwatch.report(fetches.lanes * fetches.each);
    }
}
