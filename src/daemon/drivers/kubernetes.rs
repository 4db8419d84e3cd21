//! The socket on which the chart's second container says what the kubelet has given to pods.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinHandle, spawn_local};

use crate::daemon::inbox::Inbox;
use meris_core::agent::event::Event;

const MAX_LINE_BYTES: u64 = 1 << 20;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Only the newest connection is read, as there is one container.
pub async fn serve(listener: UnixListener, inbox: Inbox) {
    let mut reader: Option<JoinHandle<()>> = None;
    loop {
        let Ok((stream, _address)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        if let Some(earlier) = &reader {
            earlier.abort();
        }
        reader = Some(spawn_local(read_lines(stream, inbox.clone())));
    }
}

async fn read_lines(stream: UnixStream, inbox: Inbox) {
    let mut stream = BufReader::with_capacity(1024, stream);
    loop {
        let mut line = Vec::new();
        let _ = (&mut stream).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await;
        // The watcher has hung up, or sent a line over the limit. Either way, it will connect again.
        if !line.ends_with(b"\n") {
            return;
        }
        inbox.send(Event::KubernetesLine(line)).await;
    }
}
