//! Usage: madsim round-trip|seed COUNT

use std::net::SocketAddr;

use madsim::net::{TcpListener, TcpStream};
use madsim::runtime::Runtime;
use simulators::{client, echo, simulations};

fn main() {
    simulations::run(|seed, clients, each| {
        let runtime = Runtime::with_seed_and_config(seed, madsim::Config::default());
        let address = SocketAddr::from(([10, 0, 0, 1], 7));
        let node = |last: usize| runtime.create_node().ip([10, 0, 0, last as u8].into()).build();
        let (server, nodes) = (node(1), Vec::from_iter((0..clients).map(|n| node(n + 2))));
        runtime.block_on(async move {
            let listener = server.spawn(TcpListener::bind(address)).await.unwrap().unwrap();
            server.spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    madsim::task::spawn(echo(stream));
                }
            });
            let tasks = nodes.iter().enumerate().map(|(number, node)| {
                node.spawn(
                    async move { client(TcpStream::connect(address).await?, number, each).await },
                )
            });
            for task in tasks.collect::<Vec<_>>() {
                task.await.unwrap().expect("a client failed");
            }
        });
    });
}
