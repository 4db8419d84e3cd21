//! One child process: its pipes, its death and its remains.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, kill_process_group, waitid, waitpgid,
};
use telemetry_backends::lines::{MAX_LINE_BYTES, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use crate::agent::probing::{ChildId, ProbeEvent};
use crate::text::printable;

/// Wake-ups are most of the agent's CPU time. Blocking for this long takes in quick cards' lines with one in place of
/// one each, which an async sleep wouldn't, as the runtime would still wake for every line.
const GATHER: Duration = Duration::from_millis(2);
/// A flood on stderr fills the pipe and stalls its writer, not us.
const STDERR_PAUSE: Duration = Duration::from_millis(10);
/// Time for the exit status and the last words to follow the end of stdout.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(50);

/// Dropping it kills the process and all that it has started.
pub struct Child {
    pid: Pid,
    requests: mpsc::UnboundedSender<Request>,
    pipes: JoinHandle<()>,
}

impl Child {
    pub fn spawn(mut command: Command, id: ChildId, heard: mpsc::Sender<ProbeEvent>) -> io::Result<Self> {
        let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let stdin = pipe::Sender::from_owned_fd(stdin.into())?;
        let [stdout, stderr] = [stdout, stderr].map(|pipe| pipe::Receiver::from_owned_fd(OwnedFd::from(pipe)));
        let (stdout, stderr) = (stdout?, stderr?);
        command.stdin(Stdio::from(its_stdin)).stdout(its_stdout).stderr(its_stderr).process_group(0);

        let pid = Pid::from_child(&command.spawn()?);

        let (requests, queue) = mpsc::unbounded_channel();
        let pipes = spawn_local(async move {
            tokio::join!(
                write_requests(stdin, queue),
                read_lines(stdout, pid, id, heard.clone()),
                keep_last_words(stderr, id, heard)
            );
        });
        Ok(Self { pid, requests, pipes })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// A child that has stopped listening is found out by its missing answer.
    pub fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // It isn't reaped before this, so the id is still its own.
        let _ = kill_process_group(self.pid, Signal::KILL);
        let _ = kill_process(self.pid, Signal::KILL);
        self.pipes.abort();
    }
}

/// Collects what has ended of a killed child and its own children, and says whether that was all of them.
pub fn reap(pid: Pid) -> bool {
    loop {
        match waitpgid(pid, WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return false,
            // It may have left the group that it was started in.
            Err(_) => return !matches!(rustix::process::waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)),
        }
    }
}

async fn write_requests(mut stdin: pipe::Sender, mut queue: mpsc::UnboundedReceiver<Request>) {
    while let Some(request) = queue.recv().await {
        let mut line = serde_json::to_vec(&request).expect("a request has only string keys");
        line.push(b'\n');
        let _ = stdin.write_all(&line).await;
        if request.cards.len() > 1 {
            std::thread::sleep(GATHER);
        }
    }
}

async fn read_lines(stdout: pipe::Receiver, pid: Pid, id: ChildId, heard: mpsc::Sender<ProbeEvent>) {
    let mut stdout = BufReader::with_capacity(4096, stdout);
    let ending = loop {
        let mut line = Vec::new();
        let _ = (&mut stdout).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line).await;
        if line.ends_with(b"\n") {
            let _ = heard.send(ProbeEvent::Line { child: id, line }).await;
        } else if line.len() == MAX_LINE_BYTES {
            break format!("wrote a line over the limit of {} KiB", MAX_LINE_BYTES >> 10);
        } else {
            sleep(LAST_WORDS_WAIT).await;
            break how_it_ended(pid);
        }
    };
    let _ = heard.send(ProbeEvent::Ended { child: id, how: ending }).await;
}

fn how_it_ended(pid: Pid) -> String {
    let status = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
    match status.ok().flatten().map(|status| (status.exit_status(), status.terminating_signal())) {
        Some((Some(code), _)) => format!("exited with code {code}"),
        Some((_, Some(signal))) => format!("crashed with signal {signal}"),
        _ => "closed its output".into(),
    }
}

async fn keep_last_words(mut stderr: pipe::Receiver, id: ChildId, heard: mpsc::Sender<ProbeEvent>) {
    let mut chunk = Vec::new();
    while stderr.readable().await.is_ok() {
        chunk.clear();
        chunk.reserve(4096);
        if !matches!(stderr.read_buf(&mut chunk).await, Ok(1..)) {
            return;
        }
        if let Some(line) = String::from_utf8_lossy(&chunk).lines().rfind(|line| !line.trim().is_empty()) {
            let _ = heard.send(ProbeEvent::Stderr { child: id, line: printable(line) }).await;
        }
        sleep(STDERR_PAUSE).await;
    }
}
