//! Files from outside, read within a limit.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::OFlags;

const PIPE_WAIT: Duration = Duration::from_secs(2);

/// Tells whether a file has changed, or been swapped for another, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    Missing,
    Present { device: u64, inode: u64, size: u64, changed_seconds: i64, changed_nanoseconds: i64 },
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let Ok(file) = std::fs::metadata(path) else { return Self::Missing };
        Self::Present {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            changed_seconds: file.ctime(),
            changed_nanoseconds: file.ctime_nsec(),
        }
    }

    /// How long ago the file changed. Zero if it is missing, or if that seems to lie ahead.
    pub fn age(&self, now: Timestamp) -> Duration {
        let Self::Present { changed_seconds, changed_nanoseconds, .. } = *self else { return Duration::ZERO };
        let changed = Timestamp::new(changed_seconds, changed_nanoseconds as i32).unwrap_or(now);
        now.duration_since(changed).try_into().unwrap_or_default()
    }
}

/// Reads at most `limit` bytes, and refuses a longer input.
pub fn read_limited(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over the limit of {} KiB", limit >> 10),
        ));
    }
    Ok(bytes)
}

/// Reads text that a person saved: UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(input: impl Read, limit: u64) -> io::Result<String> {
    decode(read_limited(input, limit)?)
}

pub fn decode(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(without_byte_order_mark(bytes)?).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
        io::Error::new(io::ErrorKind::InvalidData, format!("line {line} is not UTF-8"))
    })
}

/// Turns UTF-16 into UTF-8 on the way. Other bytes stay as they are.
pub fn without_byte_order_mark(bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    let Some(marked) = meris_core::byte_order_mark::decode(&bytes) else { return Ok(bytes) };
    if marked.is_damaged {
        return Err(io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged {}", marked.encoding)));
    }
    Ok(marked.text.into_bytes())
}

/// Refuses anything but a plain file. Opening a pipe in the usual way would wait for a writer.
pub fn open_plain_file(path: &Path, options: &mut OpenOptions, flags: OFlags) -> io::Result<File> {
    let file = options.custom_flags((flags | OFlags::NONBLOCK).bits() as i32).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}

/// For a file that is read again when it changes, which a pipe can't be.
pub fn read_plain_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_limited(open_plain_file(path, File::options().read(true), OFlags::empty())?, limit)
}

pub fn read_text_file(path: &Path, limit: u64) -> io::Result<String> {
    decode(read_file(path, limit)?)
}

/// Reads a plain file, `/dev/null`, or a pipe that is being written, as from a shell's `<(command)`. Whatever is at
/// `path`, it waits at most `PIPE_WAIT` for it.
pub fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    if path == Path::new("/dev/null") {
        return Ok(Vec::new());
    }
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits() as i32).open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_file() {
        return read_limited(file, limit);
    }
    if !kind.is_fifo() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let bytes = read_limited(Pipe { file, waited: Duration::ZERO }, limit)?;
    // A pipe can be read only once. Taking it for an empty file would make a reload drop every setting.
    if bytes.is_empty() {
        return Err(io::Error::other("it is a pipe with nothing in it"));
    }
    Ok(bytes)
}

/// A pipe in non-blocking mode, and how long we have waited for its writer.
struct Pipe {
    file: File,
    waited: Duration,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const STEP: Duration = Duration::from_millis(10);
        while self.waited < PIPE_WAIT {
            match self.file.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            std::thread::sleep(STEP);
            self.waited += STEP;
        }
        let cause = format!("it is a pipe whose writer didn't finish in {} s", PIPE_WAIT.as_secs());
        Err(io::Error::new(io::ErrorKind::TimedOut, cause))
    }
}

/// Whether `path` still leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(named)) => open.dev() == named.dev() && open.ino() == named.ino(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_input_is_refused_at_the_limit() {
        assert_eq!(read_limited(io::repeat(0), 2048).unwrap_err().to_string(), "it is over the limit of 2 KiB");
        assert_eq!(read_limited(&[0; 2048][..], 2048).unwrap().len(), 2048);
    }

    #[test]
    fn byte_order_marks_are_honoured() {
        assert_eq!(read_text(&b"\xef\xbb\xbfok"[..], 99).unwrap(), "ok");
        assert_eq!(read_text(&b"\xff\xfeo\0k\0"[..], 99).unwrap(), "ok");
    }

    #[test]
    fn bytes_that_are_not_text_are_refused_by_their_line() {
        assert_eq!(read_text(&b"a\nB\xfcro"[..], 99).unwrap_err().to_string(), "line 2 is not UTF-8");
        assert_eq!(read_text(&b"\xff\xfeo\0k"[..], 99).unwrap_err().to_string(), "it is damaged UTF-16LE");
        assert_eq!(read_text("\u{fffd}".as_bytes(), 99).unwrap(), "\u{fffd}");
    }
}
