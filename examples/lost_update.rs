//! A retrying client that passes every test on loopback, and the update that it loses.
//!
//!     cargo run --features fetch,sim --example lost_update
//!
//! Two clerks add to one counter by compare-and-set, so neither can overwrite the other. The fault is
//! in what a clerk concludes when a request fails. Read `add_one`, and try to see it before running this.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tidewheel::sim::{self, Fault, Sim};
use tidewheel::{EventLoop, Promise, http, sleep, spawn};

const CLERKS: [&str; 2] = ["alice", "bob"];
const EACH: usize = 5;
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// The names of the updates that have been made. The counter is their number.
type Store = Rc<RefCell<BTreeSet<String>>>;

/// `GET` gives the counter. `POST ?from=N&update=NAME` adds one if it is still `N`, and is 409 if not.
fn serve(store: Store, address: &str) -> io::Result<SocketAddr> {
    let server = http::create_server(move |req, res| {
        let mut updates = store.borrow_mut();
        if let Some(update) = req.query_param("update") {
            if req.query_param("from").is_some_and(|from| from == updates.len().to_string()) {
                updates.insert(update.into());
            } else if !updates.contains(&*update) {
                res.status(409);
            }
        }
        res.end(updates.len().to_string());
    });
    server.listen(address)?.local_addr().ok_or_else(|| io::Error::other("it has no port"))
}

async fn read(url: &str) -> usize {
    loop {
        let text = async { http::fetch(url).await?.text().await }.await;
        match text.ok().and_then(|text| text.parse().ok()) {
            Some(count) => return count,
            None => sleep(RETRY_DELAY).await,
        }
    }
}

async fn compare_and_set(url: &str, from: usize, update: &str) -> io::Result<bool> {
    let request = http::request("POST", format!("{url}?from={from}&update={update}"));
    Ok(request.timeout(Duration::from_secs(2)).send("").await?.is_success())
}

async fn add_one(url: &str, update: &str) {
    loop {
        let count = read(url).await;
        match compare_and_set(url, count, update).await {
            Ok(true) => return,
            Ok(false) => {}
            // The request may have arrived, and adding twice would be wrong. So look whether it did.
            Err(_) if read(url).await > count => return,
            Err(_) => {}
        }
    }
}

/// It may have been the other clerk who moved the counter. Only the store knows, so ask it again.
async fn add_one_mended(url: &str, update: &str) {
    let mut count = read(url).await;
    loop {
        match compare_and_set(url, count, update).await {
            Ok(true) => return,
            Ok(false) => count = read(url).await,
            Err(_) => sleep(RETRY_DELAY).await,
        }
    }
}

fn clerk(name: &'static str, url: String, is_mended: bool) -> Promise<()> {
    spawn(async move {
        for update in (0..EACH).map(|number| format!("{name}{number}")) {
            match is_mended {
                true => add_one_mended(&url, &update).await,
                false => add_one(&url, &update).await,
            }
        }
    })
}

fn check(store: &Store) -> io::Result<()> {
    match (store.borrow().len(), CLERKS.len() * EACH) {
        (count, expected) if count == expected => Ok(()),
        (count, expected) => {
            Err(io::Error::other(format!("the counter is {count}, not {expected}")))
        }
    }
}

fn on_loopback() -> io::Result<()> {
    let (event_loop, store) = (EventLoop::new()?, Store::default());
    let url = format!("http://{}/", serve(store.clone(), "127.0.0.1:0")?);
    event_loop.block_on(Promise::all(CLERKS.map(|name| clerk(name, url.clone(), false))))?;
    check(&store)
}

fn simulated(sim: &mut Sim, is_mended: bool) -> io::Result<()> {
    let store = Store::default();
    let served = store.clone();
    sim.host("store", move || serve(served.clone(), "0.0.0.0:80").map(drop));
    for name in CLERKS {
        sim.host(name, move || {
            clerk(name, "http://store/".into(), is_mended);
            Ok(())
        });
    }
    sim.random_faults(Fault::NETWORK);
    CLERKS.iter().try_for_each(|name| sim.run_until_done(name))?;
    check(&store)
}

fn main() -> io::Result<()> {
    (0..20).try_for_each(|_| on_loopback())?;
    println!("On loopback, 20 runs pass.\n");

    match sim::explore(0..1000, |sim| simulated(sim, false)) {
        Ok(()) => println!("The simulator finds nothing."),
        Err(failure) => println!("In the simulator, {failure}\n"),
    }
    if std::env::var_os("TIDEWHEEL_REPLAY").is_none() {
        sim::explore(0..200, |sim| simulated(sim, true))?;
        println!("With the mended client, 200 seeds pass.");
    }
    Ok(())
}
