//! One backend's child process and its pipes.

use std::io;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use telemetry_backends::lines::{MAX_LINE_BYTES, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use super::group::{self, ProcessGroup};
use meris_core::agent::probing::{ChildId, ProbeEvent};
use meris_core::text::printable;

/// A flood on stderr fills the pipe and stalls its writer, not us.
const STDERR_PAUSE: Duration = Duration::from_millis(10);
/// Time for the exit status and the last line on stderr to follow the end of stdout.
const EXIT_WAIT: Duration = Duration::from_millis(50);
const EXIT_WAITS: u32 = 10;
const BUFFER_BYTES: usize = 4096;

/// Dropping it kills the process and all that it has started.
pub struct Child {
    group: Rc<ProcessGroup>,
    requests: mpsc::UnboundedSender<Request>,
    pipes: JoinHandle<()>,
}

impl Child {
    pub fn spawn(mut command: Command, id: ChildId, events: mpsc::Sender<ProbeEvent>) -> io::Result<Self> {
        let (stdin, its_stdin) = pipe::pipe()?;
        let (its_stdout, stdout) = pipe::pipe()?;
        let (its_stderr, stderr) = pipe::pipe()?;
        command.stdin(its_stdin.into_blocking_fd()?);
        command.stdout(its_stdout.into_blocking_fd()?);
        command.stderr(its_stderr.into_blocking_fd()?);
        let group = Rc::new(ProcessGroup::spawn(command)?);

        // The prober has at most one open question about each GPU.
        let (requests, queue) = mpsc::unbounded_channel();
        let writer = write_requests(stdin, queue);
        let reader = read_lines(stdout, group.clone(), id, events.clone());
        let pipes = spawn_local(async move {
            tokio::join!(writer, reader, read_stderr(stderr, id, events));
        });
        Ok(Self { group, requests, pipes })
    }

    pub fn pid(&self) -> u32 {
        self.group.pid()
    }

    /// A child that has stopped listening is found out by its missing answer.
    pub fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
    }

    /// Gives the group, to watch until it is gone.
    pub fn kill(self) -> Rc<ProcessGroup> {
        self.group.clone()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.group.kill();
        self.pipes.abort();
    }
}

async fn write_requests(mut stdin: pipe::Sender, mut queue: mpsc::UnboundedReceiver<Request>) {
    while let Some(request) = queue.recv().await {
        let mut line = serde_json::to_vec(&request).expect("a request has only string keys");
        line.push(b'\n');
        let _ = stdin.write_all(&line).await;
    }
}

async fn read_lines(stdout: pipe::Receiver, group: Rc<ProcessGroup>, child: ChildId, events: mpsc::Sender<ProbeEvent>) {
    let mut stdout = BufReader::with_capacity(BUFFER_BYTES, stdout);
    let how = loop {
        let mut line = Vec::new();
        // An error ends the line early, just as the end of the output does.
        let _ = (&mut stdout).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).await;
        if line.ends_with(b"\n") {
            let _ = events.send(ProbeEvent::Line { child, line }).await;
        } else if line.len() == MAX_LINE_BYTES {
            break format!("wrote a line over the limit of {} KiB", MAX_LINE_BYTES >> 10);
        } else {
            break why_output_ended(&group).await;
        }
    };
    let _ = events.send(ProbeEvent::Ended { child, how }).await;
}

/// A process closes its pipes before it can be reaped, and a busy machine may hold it up in between.
async fn why_output_ended(group: &ProcessGroup) -> String {
    for _ in 0..EXIT_WAITS {
        sleep(EXIT_WAIT).await;
        group::reap_all();
        if let Some(status) = group.status() {
            return group::describe_ending(status);
        }
    }
    "closed its output".into()
}

async fn read_stderr(mut stderr: pipe::Receiver, child: ChildId, events: mpsc::Sender<ProbeEvent>) {
    // Most children never write here, so the buffer is made only when one does.
    while stderr.readable().await.is_ok() {
        let mut chunk = Vec::with_capacity(BUFFER_BYTES);
        let length = stderr.read_buf(&mut chunk).await.unwrap_or(0);
        if length == 0 {
            return;
        }
        let text = String::from_utf8_lossy(&chunk);
        if let Some(line) = text.lines().rfind(|line| !line.trim().is_empty()) {
            let _ = events.send(ProbeEvent::Stderr { child, line: printable(line) }).await;
        }
        sleep(STDERR_PAUSE).await;
    }
}
