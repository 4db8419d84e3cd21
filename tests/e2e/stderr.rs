//! The log, when stderr is the journal or has stopped taking lines.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::rig::Rig;
use crate::support::scripted::{Server, Session};
use crate::support::{PATIENCE, wait_for};

/// An agent whose stderr is a socket, as it is under systemd.
struct LoggingAgent {
    child: Child,
    log: BufReader<UnixStream>,
}

impl LoggingAgent {
    /// `prepare` gets the agent's end of the socket before the agent does.
    fn start(rig: &mut Rig, prepare: impl FnOnce(&mut Rig, &UnixStream)) -> Self {
        let (log, stderr) = UnixStream::pair().unwrap();
        log.set_read_timeout(Some(PATIENCE)).unwrap();
        prepare(rig, &stderr);
        let child = rig.command(&["run"]).stderr(OwnedFd::from(stderr)).spawn().unwrap();
        Self { child, log: BufReader::new(log) }
    }

    fn line_with(&mut self, phrase: &str) -> String {
        let mut lines = (&mut self.log).lines().map(Result::unwrap);
        lines.find(|line| line.contains(phrase)).expect(phrase)
    }
}

impl Drop for LoggingAgent {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn fill(mut stderr: &UnixStream) {
    stderr.set_nonblocking(true).unwrap();
    while stderr.write(&[b'\n'; 1024]).is_ok() {}
    stderr.set_nonblocking(false).unwrap();
}

/// Returns once the agent has logged `count` warnings, and has answered a job after them.
fn cause_warnings(session: &mut Session, count: usize, text: &str) {
    for _ in 0..count {
        session.send(json!({"type": "error", "code": text, "message": text}));
    }
    session.send(json!({"type": "job", "id": 1}));
    assert_eq!(session.answer().unwrap()["id"], 1);
}

#[test]
fn a_full_stderr_holds_up_neither_the_session_nor_the_exit() {
    let server = Server::start();
    let mut rig = Rig::with_token(&server.url, "mw_any");
    let mut agent = LoggingAgent::start(&mut rig, |_, stderr| fill(stderr));
    let mut session = server.welcome();
    cause_warnings(&mut session, 1, "odd");

    kill_process(Pid::from_child(&agent.child), Signal::TERM).unwrap();
    assert_eq!(session.answer(), Err(1001));
    assert!(wait_for("the exit", || agent.child.try_wait().unwrap()).success());
}

#[test]
fn lines_that_a_full_stderr_cost_are_reported_when_it_drains() {
    let server = Server::start();
    let mut rig = Rig::with_token(&server.url, "mw_any");
    let mut agent = LoggingAgent::start(&mut rig, |_, stderr| fill(stderr));
    // The longest lines that a server can cause, as many as the rate limit allows.
    cause_warnings(&mut server.welcome(), 60, &"\u{10fffd}".repeat(300));

    let line = agent.line_with("log lines were dropped");
    assert!(line.contains(" WARN "), "{line}");
}

#[test]
fn lines_start_with_their_priority_only_if_stderr_is_the_journal() {
    let cases = [("text", true, "<6>2", "<4>2"), ("json", true, "<6>{", "<4>{"), ("json", false, "{", "{")];
    for (format, is_journal, info_start, warning_start) in cases {
        let server = Server::start();
        let mut rig = Rig::with_token(&server.url, "mw_any");
        let mut agent = LoggingAgent::start(rig.set("log.format", format), |rig, stderr| {
            let socket = rustix::fs::fstat(stderr).unwrap();
            let inode = if is_journal { socket.st_ino } else { socket.st_ino + 1 };
            rig.variables.insert("JOURNAL_STREAM", format!("{}:{inode}", socket.st_dev));
        });
        cause_warnings(&mut server.welcome(), 1, "odd");

        let info = agent.line_with("started");
        assert!(info.starts_with(info_start), "{info}");
        let warning = agent.line_with("the server says");
        assert!(warning.starts_with(warning_start), "{warning}");
    }
}
