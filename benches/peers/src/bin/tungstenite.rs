//! tokio-tungstenite on one thread. Usage: tungstenite echo|room ADDR
use futures_util::{SinkExt, StreamExt};
use tokio::{net::TcpStream, sync::broadcast};
use tokio_tungstenite::tungstenite::{Message, protocol::WebSocketConfig};
use tokio_tungstenite::{WebSocketStream, accept_async_with_config};

/// With the small read buffer that its manual suggests for many connections.
async fn accept(stream: TcpStream) -> Option<WebSocketStream<TcpStream>> {
    let config = WebSocketConfig::default().read_buffer_size(4096);
    accept_async_with_config(stream, Some(config)).await.ok()
}

async fn echo(stream: TcpStream) -> Option<()> {
    let mut peer = accept(stream).await?;
    loop {
        let message = peer.next().await?.ok()?;
        peer.send(message).await.ok()?;
    }
}

/// Tuned: all the messages that have gathered go out in one write.
async fn member(
    stream: TcpStream,
    id: usize,
    room: broadcast::Sender<(usize, Message)>,
) -> Option<()> {
    let (mut peer, mut inbox) = (accept(stream).await?, room.subscribe());
    loop {
        tokio::select! {
            message = peer.next() => drop(room.send((id, message?.ok()?))),
            first = inbox.recv() => {
                let mut next = Some(first.ok()?);
                while let Some((from, message)) = next {
                    if from != id {
                        peer.feed(message).await.ok()?;
                    }
                    next = inbox.try_recv().ok();
                }
                peer.flush().await.ok()?;
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (mode, addr) = peers::args();
    let (room, mut ids) = (broadcast::channel(1024).0, 0..);
    match &*mode {
        "echo" => peers::accept_each(&addr, echo).await,
        _ => {
            peers::accept_each(&addr, move |tcp| member(tcp, ids.next().unwrap(), room.clone()))
                .await
        }
    }
}
