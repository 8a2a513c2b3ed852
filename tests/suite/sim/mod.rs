//! The simulator, and the crate under it.

mod both_networks;
mod exploring;
mod faults;
mod hosts;
#[cfg(all(feature = "self-signed", feature = "websocket"))]
mod ourselves;
#[cfg(feature = "fetch")]
mod tracing;

use tidewheel::sim::Sim;
use tidewheel::{net, now};

use crate::support::Record;

fn echo() -> std::io::Result<()> {
    net::create_server(|socket| drop(socket.pipe(socket))).listen("0.0.0.0:7").map(drop)
}

/// Adds a host whose script is given a record, and returns that.
#[track_caller]
fn host(sim: &mut Sim, name: &str, main: impl Fn(Record) + 'static) -> Record {
    let record = Record::default();
    let own = record.clone();
    sim.host(name, move || {
        main(own.clone());
        Ok(())
    });
    record
}

/// Records a socket's lines, its end, and its close with the whole seconds since this call.
fn follow(socket: net::Socket, record: &Record) {
    let (began, lines, closes) = (now(), record.clone(), record.clone());
    socket.on_line(move |line| lines.push(line.text()));
    socket.on_end(record.note("end"));
    socket.on_close(move |error| {
        let how = error.map_or("closed".into(), |error| format!("{:?}", error.kind()));
        closes.push(format!("{how} at {}", (now() - began).as_secs()));
    });
}
