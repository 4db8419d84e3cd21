//! Answers the kubelet's liveness probe. The program has one thread, so an answer shows that none of it is frozen.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Context;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

const PORT: u16 = 9478;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(1);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Returns only if it can't start.
pub async fn serve(address: IpAddr) -> anyhow::Result<()> {
    let listener = TcpListener::bind((address, PORT))
        .await
        .with_context(|| format!("cannot listen on port {PORT} of {address}; check --health-address"))?;
    loop {
        let Ok((client, _address)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        tokio::spawn(timeout(CLIENT_TIMEOUT, answer(client)));
    }
}

/// Every request gets the same answer.
async fn answer(mut client: TcpStream) -> io::Result<()> {
    // Closing with the request unread would reset the connection.
    let _length = client.read(&mut [0; 1024]).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await
}
