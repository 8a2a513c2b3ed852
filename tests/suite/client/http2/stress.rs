//! Many streams at once, of random sizes, with pauses and cancels, and every byte checked.

use std::io;

use tidewheel::http::{Client, ClientRequest, h2};
use tidewheel::{Promise, spawn};

use super::prior_knowledge;
use crate::client::url_of;
use crate::http::{echo, serve};
use crate::support::{KIB, TestLoop, pattern};

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    async fn pause(&mut self) {
        for _ in 0..self.below(30).saturating_sub(20) {
            let (turn, resolver) = tidewheel::promise();
            tidewheel::set_immediate(move || resolver.resolve(()));
            turn.await;
        }
    }
}

async fn upload(request: ClientRequest, body: Vec<u8>, mut random: Random) -> io::Result<()> {
    let mut rest = &body[..];
    while !rest.is_empty() {
        request.write(rest.split_off(..rest.len().min(random.below(90 * KIB))).unwrap());
        request.drained().await?;
        random.pause().await;
    }
    request.end("");
    Ok(())
}

/// Returns whether the whole body came back.
async fn exchange(request: ClientRequest, mut random: Random) -> bool {
    let size = [10, 20 * KIB, 70 * KIB, 1500 * KIB][random.below(4)];
    let body = pattern(random.below(size) + 250).split_off(random.below(250));
    let gives_up_at = (random.below(4) == 0).then(|| random.below(body.len() + 1));
    let response = request.response();
    let writer = if random.below(2) == 0 {
        request.end(&body);
        Promise::resolved(Ok(()))
    } else {
        spawn(upload(request.clone(), body.clone(), Random(random.below(1 << 30) as u64)))
    };
    random.pause().await;
    if gives_up_at.is_some() && random.below(4) == 0 {
        request.cancel();
        drop((response.await, writer.await));
        return false;
    }
    let (response, mut count) = (response.await.unwrap(), 0);
    while let Some(chunk) = response.next_chunk().await.unwrap() {
        assert!(body[count..].starts_with(&chunk), "a wrong byte after {count}");
        count += chunk.len();
        if gives_up_at.is_some_and(|limit| count >= limit) {
            match random.below(3) {
                0 => request.cancel(),
                1 => response.destroy(),
                _ => {}
            }
            drop(response);
            drop(writer.await);
            return false;
        }
        random.pause().await;
    }
    writer.await.unwrap();
    assert_eq!(count, body.len());
    true
}

/// `url` must echo.
pub fn run(event_loop: &TestLoop, client: &Client, url: &str, seed: u64, count: u64) {
    let start = |n| spawn(exchange(client.request("POST", url), Random(seed << 32 | n)));
    let outcomes = event_loop.wait(Promise::all((0..count).map(start)));
    let whole = outcomes.iter().filter(|is_whole| **is_whole).count();
    assert!((outcomes.len() / 2..outcomes.len()).contains(&whole), "{whole}");
}

#[test]
fn every_byte_comes_back_and_nothing_is_left_over() {
    for (seed, max_streams) in [(1, 3), (2, 40), (3, 200)] {
        let event_loop = TestLoop::new();
        let server = serve(echo).set_http2(Some(h2::Limits { max_streams, ..Default::default() }));
        let client = Client::new(prior_knowledge());
        run(&event_loop, &client, &url_of(server), seed, 250);
        event_loop.pass(crate::support::secs(1));
        _ = server.close();
        event_loop.finish();
    }
}
