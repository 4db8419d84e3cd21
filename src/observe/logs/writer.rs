//! The thread that writes the log, and the only one that may wait for stderr.

use std::time::Duration;
use std::{io, thread};

use rustix::io::Errno;
use rustix::stdio::stderr;

use super::queue::Queue;

const STACK_BYTES: usize = 128 << 10;
/// How long to wait when stderr is full and whoever opened it made it non-blocking.
const RETRY_DELAY: Duration = Duration::from_millis(50);

pub fn start(queue: &'static Queue, report_dropped: fn(u64)) -> io::Result<()> {
    let write_lines = move || {
        loop {
            queue.write_next(write_to_stderr, report_dropped);
        }
    };
    thread::Builder::new().name("log".to_owned()).stack_size(STACK_BYTES).spawn(write_lines)?;
    Ok(())
}

/// systemd sets `JOURNAL_STREAM` to the device and inode of the journal's socket. A program inherits the variable
/// even where its stderr was sent elsewhere, so the two must be compared.
pub fn stderr_is_the_journal() -> bool {
    let Ok(journal) = std::env::var("JOURNAL_STREAM") else { return false };
    let Ok(file) = rustix::fs::fstat(stderr()) else { return false };
    journal == format!("{}:{}", file.st_dev, file.st_ino)
}

/// Goes past `std::io::stderr`, so that a stuck write doesn't hold a lock that other threads may want.
fn write_to_stderr(line: &str) -> bool {
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match rustix::io::write(stderr(), rest) {
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => thread::sleep(RETRY_DELAY),
            Ok(0) | Err(_) => return false,
            Ok(written) => rest = &rest[written..],
        }
    }
    true
}
