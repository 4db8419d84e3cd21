//! The connection to the agent. Reports go out on connecting, on every change and as a heartbeat. Requests come in.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::log::ChangeLog;
use crate::report::Findings;

/// The agent lends nothing after 3 s without a line.
const HEARTBEAT: Duration = Duration::from_millis(750);
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

/// What the agent needs of the API server. Each line replaces the one before.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Request {
    pub wants_name: bool,
    /// The name from the pool whose tokens it has stored, and which it would rather have again.
    pub last_name: Option<String>,
    /// A message for each Event's reason. `None` while an agent that has just started can't tell.
    pub troubles: Option<BTreeMap<String, String>>,
}

/// Never returns.
pub async fn stay_connected(socket: &Path, mut findings: watch::Receiver<Findings>, requests: &watch::Sender<Request>) {
    let mut log = ChangeLog::default();
    let path = socket.display();
    loop {
        match UnixStream::connect(socket).await {
            Ok(mut stream) => {
                log.line(format!("connected to the agent on {path}"));
                let (reader, writer) = stream.split();
                if let Err(error) =
                    tokio::try_join!(write_reports(writer, &mut findings), read_requests(reader, requests))
                {
                    log.line(format!("warning: lost the agent on {path}: {error:#}"));
                }
            }
            Err(error) => log.line(format!("waiting for the agent to listen on {path}: {error}")),
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn write_reports(
    mut stream: impl AsyncWrite + Unpin,
    findings: &mut watch::Receiver<Findings>,
) -> anyhow::Result<()> {
    loop {
        let line = findings.borrow_and_update().line();
        if let Some(line) = line {
            timeout(WRITE_TIMEOUT, stream.write_all(line.as_bytes())).await.context("it has stopped reading")??;
        }
        tokio::select! {
            changed = findings.changed() => changed?,
            () = sleep(HEARTBEAT) => {}
        }
    }
}

async fn read_requests(stream: impl AsyncRead + Unpin, requests: &watch::Sender<Request>) -> anyhow::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        if (&mut stream).take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line).await? == 0 {
            bail!("it closed the connection");
        }
        requests.send_replace(serde_json::from_slice(&line).context("cannot read its request")?);
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{DuplexStream, Lines, duplex};
    use tokio::net::UnixListener;

    use super::*;
    use crate::node::NodeState;

    const NOTHING_TAKEN: &str = r#"{"v":1,"devices":[],"node":null}"#;

    fn complete_findings() -> Findings {
        Findings::before_first_answers(false, false)
    }

    async fn line_within(milliseconds: u64, lines: &mut Lines<BufReader<DuplexStream>>) -> Option<String> {
        let line = timeout(Duration::from_millis(milliseconds), lines.next_line()).await.ok()?;
        line.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn writes_at_once_then_on_a_change_then_within_a_second() {
        let (sender, mut receiver) = watch::channel(complete_findings());
        let (ours, agents) = duplex(4096);
        tokio::spawn(async move { write_reports(ours, &mut receiver).await });
        let mut lines = BufReader::new(agents).lines();
        assert_eq!(line_within(100, &mut lines).await.unwrap(), NOTHING_TAKEN);
        assert_eq!(line_within(100, &mut lines).await, None);

        sender.send_modify(|findings| findings.node = Some(NodeState::MayNotLend("cordoned".to_owned())));

        let changed = r#"{"v":1,"devices":[],"node":"cordoned"}"#;
        assert_eq!(line_within(100, &mut lines).await.unwrap(), changed);
        assert_eq!(line_within(1000, &mut lines).await.unwrap(), changed);
    }

    #[tokio::test(start_paused = true)]
    async fn gives_up_on_an_agent_that_has_stopped_reading() {
        let (_sender, mut receiver) = watch::channel(complete_findings());
        let (ours, _agents) = duplex(64);

        let error = write_reports(ours, &mut receiver).await.unwrap_err();

        assert_eq!(error.to_string(), "it has stopped reading");
    }

    #[tokio::test]
    async fn the_agents_latest_request_stands() {
        let lines = "{\"wants_name\":false}\n{\"wants_name\":true,\"troubles\":{\"Unpaired\":\"no token\"}}\n";
        let requests = watch::Sender::default();

        let error = read_requests(lines.as_bytes(), &requests).await.unwrap_err();

        assert_eq!(error.to_string(), "it closed the connection");
        assert!(requests.borrow().wants_name);
        assert_eq!(requests.borrow().troubles.as_ref().unwrap()["Unpaired"], "no token");
    }

    #[tokio::test]
    async fn reaches_an_agent_that_starts_late_and_one_that_restarts() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("agent.sock");
        let (_sender, receiver) = watch::channel(complete_findings());
        let path = socket.clone();
        tokio::spawn(async move { stay_connected(&path, receiver, &watch::Sender::default()).await });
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
