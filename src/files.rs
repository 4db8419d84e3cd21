//! Files from outside, read within a limit.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

/// Reads at most `limit` bytes, and refuses a longer input.
pub fn read_limited(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over the limit of {} KiB", limit >> 10),
        ));
    }
    Ok(bytes)
}

/// Reads text that a person saved: UTF-8, or what its byte-order mark says.
pub fn read_text(input: impl Read, limit: u64) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_limited(input, limit)?).0.into_owned())
}

/// Refuses anything but a plain file. Opening a pipe in the usual way would wait for a writer.
pub fn open_plain_file(path: &Path, options: &mut OpenOptions, flags: OFlags) -> io::Result<File> {
    let file = options.custom_flags((flags | OFlags::NONBLOCK).bits() as i32).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}

pub fn read_text_file(path: &Path, limit: u64) -> io::Result<String> {
    read_text(File::open(path)?, limit)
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
}
