//! The socket on which the agent talks with the watcher, the chart's second container, in lines of JSON.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};

use crate::daemon::inbox::Inbox;
use meris_core::agent::event::Event;

const MAX_LINE_BYTES: u64 = 1 << 20;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The agent's latest request, if it has made one. Each new connection gets it too.
pub type Request = Option<String>;

/// Only the newest connection is served, as there is one watcher.
pub async fn serve(listener: UnixListener, request: watch::Receiver<Request>, inbox: Inbox) {
    let mut connection: Option<JoinHandle<()>> = None;
    loop {
        let Ok((stream, _address)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        if let Some(earlier) = &connection {
            earlier.abort();
        }
        connection = Some(spawn_local(talk(stream, request.clone(), inbox.clone())));
    }
}

async fn talk(mut stream: UnixStream, request: watch::Receiver<Request>, inbox: Inbox) {
    let (reader, writer) = stream.split();
    // Whichever fails, the watcher will connect again.
    tokio::select! {
        () = read_lines(reader, inbox) => {}
        _ = write_requests(writer, request) => {}
    }
}

async fn read_lines(stream: impl AsyncRead + Unpin, inbox: Inbox) {
    let mut stream = BufReader::with_capacity(1024, stream);
    loop {
        let mut line = Vec::new();
        let _ = (&mut stream).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await;
        // The watcher has hung up, or sent a line over the limit.
        if !line.ends_with(b"\n") {
            return;
        }
        inbox.send(Event::KubernetesLine(line)).await;
    }
}

async fn write_requests(
    mut stream: impl AsyncWrite + Unpin,
    mut request: watch::Receiver<Request>,
) -> anyhow::Result<()> {
    loop {
        let latest = request.borrow_and_update().clone();
        if let Some(line) = latest {
            stream.write_all(format!("{line}\n").as_bytes()).await?;
        }
        request.changed().await?;
    }
}
