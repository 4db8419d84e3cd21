//! Runs the owner's `lend.check` once.

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::WaitStatus;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::group::{self, ProcessGroup};
use super::launch;
use meris_core::agent::lending::CheckFailure;
use meris_core::text::printable;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Of stdout and of stderr. The rest is read and dropped.
const KEPT_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 64 << 10;
/// A flood of output slows its writer, not us.
const READ_PAUSE: Duration = Duration::from_millis(1);
/// What shells, `env` and our own child exit with for a program that they may not run, or can't find.
const NOT_STARTED: [i32; 2] = [126, 127];

/// `Ok` if the command exits with 0. The error is its first line of output, or else why it failed.
///
/// The command and all that it has started are killed when this returns or is dropped.
pub async fn run_check(command: &[String]) -> Result<(), CheckFailure> {
    let name = printable(command.first().map_or("", String::as_str));
    run(launch::program_command(command), &name, TIME_LIMIT).await
}

async fn run(command: Command, name: &str, time_limit: Duration) -> Result<(), CheckFailure> {
    let cannot_start = |error| CheckFailure::CannotStart(format!("{name} can't be started: {error}"));
    let mut check = Check::start(command).map_err(cannot_start)?;
    let ending = timeout(time_limit, check.wait()).await;
    let exit_code = ending.as_ref().ok().and_then(|status| status.exit_status());
    if exit_code == Some(0) {
        return Ok(());
    }

    let how = match ending {
        Ok(status) => format!("{name} {}", group::describe_ending(status)),
        Err(_) => format!("{name} took over {} and was killed", humantime::format_duration(time_limit)),
    };
    if exit_code.is_some_and(|code| NOT_STARTED.contains(&code)) {
        return Err(CheckFailure::CannotStart(check.stderr.first_line().unwrap_or(how)));
    }
    let first_line = check.stdout.first_line().or_else(|| check.stderr.first_line());
    Err(CheckFailure::SaidNo(first_line.unwrap_or(how)))
}

struct Check {
    group: ProcessGroup,
    child_ended: tokio::signal::unix::Signal,
    stdout: Output,
    stderr: Output,
}

impl Check {
    fn start(mut command: Command) -> io::Result<Self> {
        let child_ended = signal(SignalKind::child())?;
        let (its_stdout, stdout) = pipe::pipe()?;
        let (its_stderr, stderr) = pipe::pipe()?;
        command.stdin(Stdio::null());
        command.stdout(its_stdout.into_blocking_fd()?);
        command.stderr(its_stderr.into_blocking_fd()?);
        let group = ProcessGroup::spawn(command)?;
        Ok(Self { group, child_ended, stdout: Output::new(stdout), stderr: Output::new(stderr) })
    }

    /// Waits for the exit, not for the end of the output, which a process in the background may hold open.
    async fn wait(&mut self) -> WaitStatus {
        loop {
            group::reap_all();
            if let Some(status) = self.group.status() {
                return status;
            }
            tokio::select! {
                _ = self.child_ended.recv() => {}
                () = self.stdout.read_for_ever() => {}
                () = self.stderr.read_for_ever() => {}
            }
        }
    }
}

struct Output {
    pipe: pipe::Receiver,
    start: Vec<u8>,
}

impl Output {
    fn new(pipe: pipe::Receiver) -> Self {
        Self { pipe, start: Vec::new() }
    }

    async fn read_for_ever(&mut self) {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while let Ok(1..) = self.pipe.read_buf(&mut chunk).await {
            self.keep(&chunk);
            chunk.clear();
            sleep(READ_PAUSE).await;
        }
        std::future::pending().await
    }

    fn keep(&mut self, bytes: &[u8]) {
        let room = KEPT_BYTES - self.start.len();
        self.start.extend(bytes.iter().take(room));
    }

    fn first_line(&mut self) -> Option<String> {
        // The runtime may not have noticed the last write yet, so ask the kernel. The pipe doesn't block.
        let mut rest = [0; KEPT_BYTES];
        let length = rustix::io::read(&self.pipe, &mut rest).unwrap_or(0);
        self.keep(&rest[..length]);
        let text = String::from_utf8_lossy(&self.start);
        text.lines().map(printable).find(|line| !line.trim().is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    async fn shell(script: &str, time_limit: Duration) -> Result<(), CheckFailure> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        run(command, "my-check", time_limit).await
    }

    async fn refusal(script: &str) -> String {
        match shell(script, TIME_LIMIT).await {
            Err(CheckFailure::SaidNo(why)) => why,
            other => panic!("{other:?}"),
        }
    }

    #[tokio::test]
    async fn exit_0_passes_whatever_it_writes_or_leaves_running() {
        assert_eq!(shell("head -c 1000000 /dev/zero; sleep 600 &", TIME_LIMIT).await, Ok(()));
    }

    #[tokio::test]
    async fn a_failure_gives_the_first_line_cleaned_and_cut() {
        assert_eq!(refusal(r"echo warning >&2; printf '\ntoo\033dear\r\nmore\n'; exit 1").await, "too dear");
        assert_eq!(refusal("echo 'no meter' >&2; exit 1").await, "no meter");
        assert_eq!(refusal(r"head -c 100000 /dev/zero | tr '\0' x; exit 1").await.chars().count(), 301);
    }

    #[tokio::test]
    async fn a_silent_failure_says_how_it_ended() {
        assert_eq!(refusal("exit 3").await, "my-check exited with code 3");
        assert_eq!(refusal("kill -9 $$").await, "my-check crashed with signal 9");
        let late = shell("sleep 600", Duration::from_millis(20)).await;
        assert_eq!(late, Err(CheckFailure::SaidNo("my-check took over 20ms and was killed".into())));
    }

    #[tokio::test]
    async fn a_program_that_is_missing_or_may_not_run_has_not_said_no() {
        for script in ["no-such-program", "env no-such-interpreter", "/dev/null"] {
            let result = shell(script, TIME_LIMIT).await;
            assert!(matches!(result, Err(CheckFailure::CannotStart(_))), "{script}: {result:?}");
        }
    }

    #[tokio::test]
    async fn reaping_orphans_does_not_take_the_status() {
        let reap = async {
            loop {
                group::reap_all();
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = reap => {}
            refusal = refusal("exit 3") => assert_eq!(refusal, "my-check exited with code 3"),
        }
    }

    #[tokio::test]
    async fn dropping_it_kills_what_it_started() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = format!("sleep 600 & echo $! > {}; wait", file.path().display());
        let written_pid = async {
            loop {
                if let Ok(pid) = fs::read_to_string(&file).unwrap().trim().parse::<u32>() {
                    return pid;
                }
                sleep(Duration::from_millis(5)).await;
            }
        };
        let pid = tokio::select! {
            ended = shell(&script, TIME_LIMIT) => panic!("it ended by itself: {ended:?}"),
            pid = written_pid => pid,
        };
        let death = async {
            // A zombie has no command line.
            while fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| !words.is_empty()) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(TIME_LIMIT, death).await.expect("its child is killed");
    }
}
