//! Writes the reports to the agent's socket: on connecting, on every change, and as a heartbeat.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::log::ChangeLog;
use crate::report::Findings;

/// The agent expects a line at least every 5 s.
const HEARTBEAT: Duration = Duration::from_secs(4);
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

/// Never returns.
pub async fn keep_informed(socket: &Path, mut findings: watch::Receiver<Findings>) {
    let mut log = ChangeLog::default();
    let path = socket.display();
    loop {
        match UnixStream::connect(socket).await {
            Ok(stream) => {
                log.line(format!("connected to the agent on {path}"));
                if let Err(error) = write_reports(stream, &mut findings).await {
                    log.line(format!("warning: lost the agent on {path}: {error:#}"));
                }
            }
            Err(error) => log.line(format!("waiting for the agent to listen on {path}: {error}")),
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn write_reports(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    findings: &mut watch::Receiver<Findings>,
) -> anyhow::Result<()> {
    let mut ignored = [0; 256];
    loop {
        let line = findings.borrow_and_update().line();
        if let Some(line) = line {
            timeout(WRITE_TIMEOUT, stream.write_all(line.as_bytes())).await.context("it has stopped reading")??;
        }
        tokio::select! {
            changed = findings.changed() => changed?,
            () = sleep(HEARTBEAT) => {}
            // The agent sends nothing. Reading shows at once that it has restarted, and lends nothing until it is told.
            count = stream.read(&mut ignored) => {
                if count? == 0 {
                    bail!("it closed the connection");
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, BufReader, DuplexStream, Lines, duplex};
    use tokio::net::UnixListener;

    use super::*;
    use crate::node::NodeState;

    const NOTHING_TAKEN: &str = r#"{"v":1,"devices":[],"node":null}"#;

    fn complete_findings() -> Findings {
        Findings::before_first_answers(false, false)
    }

    async fn line_within(seconds: u64, lines: &mut Lines<BufReader<DuplexStream>>) -> Option<String> {
        let line = timeout(Duration::from_secs(seconds), lines.next_line()).await.ok()?;
        line.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn writes_at_once_then_on_a_change_then_within_five_seconds() {
        let (sender, mut receiver) = watch::channel(complete_findings());
        let (ours, agents) = duplex(4096);
        tokio::spawn(async move { write_reports(ours, &mut receiver).await });
        let mut lines = BufReader::new(agents).lines();
        assert_eq!(line_within(1, &mut lines).await.unwrap(), NOTHING_TAKEN);
        assert_eq!(line_within(1, &mut lines).await, None);

        sender.send_modify(|findings| findings.node = Some(NodeState::MayNotLend("cordoned".to_owned())));

        let changed = r#"{"v":1,"devices":[],"node":"cordoned"}"#;
        assert_eq!(line_within(1, &mut lines).await.unwrap(), changed);
        assert_eq!(line_within(5, &mut lines).await.unwrap(), changed);
    }

    #[tokio::test(start_paused = true)]
    async fn gives_up_on_an_agent_that_has_stopped_reading() {
        let (_sender, mut receiver) = watch::channel(complete_findings());
        let (ours, _agents) = duplex(64);

        let error = write_reports(ours, &mut receiver).await.unwrap_err();

        assert_eq!(error.to_string(), "it has stopped reading");
    }

    #[tokio::test]
    async fn reaches_an_agent_that_starts_late_and_one_that_restarts() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("agent.sock");
        let (_sender, receiver) = watch::channel(complete_findings());
        let path = socket.clone();
        tokio::spawn(async move { keep_informed(&path, receiver).await });
        tokio::task::yield_now().await;

        for _ in 0..2 {
            let listener = UnixListener::bind(&socket).unwrap();
            let (stream, _) = timeout(Duration::from_secs(30), listener.accept()).await.unwrap().unwrap();
            let line = BufReader::new(stream).lines().next_line().await.unwrap();
            assert_eq!(line.unwrap(), NOTHING_TAKEN);
            std::fs::remove_file(&socket).unwrap();
        }
    }
}
