//! The same exchange for both simulators, whose streams both have tokio's traits.

#[path = "../../../subjects/shared/passes.rs"]
pub mod passes;
#[path = "../../../subjects/shared/simulations.rs"]
pub mod simulations;

use std::io;

use simulations::MESSAGE;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub async fn echo(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = [0; MESSAGE.len()];
    while let count @ 1.. = stream.read(&mut buffer).await? {
        stream.write_all(&buffer[..count]).await?;
        stream.flush().await?;
    }
    Ok(())
}

pub async fn client(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    number: usize,
    round_trips: usize,
) -> io::Result<()> {
    let mut reply = [0; MESSAGE.len()];
    for _ in 0..round_trips {
        stream.write_all(&MESSAGE).await?;
        stream.flush().await?;
        stream.read_exact(&mut reply).await?;
        assert_eq!(reply, MESSAGE);
    }
    passes::tally(number);
    Ok(())
}
