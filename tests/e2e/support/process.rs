//! A program that a test has started.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{assert_says, wait_for};

/// Dropping it kills it, and shows its output if the test is failing.
pub struct Process {
    child: Child,
    command: String,
    stdout: File,
    stderr: File,
}

/// Gives it back once it has ended.
pub fn run(command: &mut Command) -> Process {
    run_with_input(command, "")
}

pub fn run_with_input(command: &mut Command, input: &str) -> Process {
    let mut process = Process::spawn(command, input);
    process.wait();
    process
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command, "")
    }

    fn spawn(command: &mut Command, input: &str) -> Self {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, command: format!("{command:?}"), stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        so_far(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        so_far(&self.stderr)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout()).unwrap()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for(&format!("the end of {}", self.command), || self.child.try_wait().unwrap())
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &Self {
        assert_eq!(self.wait().code(), Some(code), "{}", self.command);
        self
    }

    /// On stdout or stderr.
    #[track_caller]
    pub fn says(&self, phrases: &[&str]) -> &Self {
        assert_says(self.stdout() + &self.stderr(), phrases);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        assert!(!self.has_ended(), "{} has ended by itself", self.command);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    #[track_caller]
    pub fn stop(&mut self) -> &Self {
        self.signal(Signal::TERM).exits(0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("---- {}\n{}{}", self.command, self.stdout(), self.stderr());
        }
    }
}

/// The writer shares the file's offset, so this must not move it.
fn so_far(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
