//! The one-value files of sysfs.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rustix::io::Errno;

/// The kernel gives an attribute one page.
const MAX_TEXT_BYTES: usize = 4096;
const MAX_VALUE_BYTES: usize = 64;

/// A file's trimmed text; `None` if it is missing, unreadable or empty.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let mut bytes = [0; MAX_TEXT_BYTES];
    let length = File::open(path).ok()?.read_at(&mut bytes, 0).ok()?;
    let text = String::from_utf8_lossy(&bytes[..length]);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    if text.is_empty() { None } else { Some(text.to_owned()) }
}

/// What a folder holds, in order; nothing if it can't be listed.
pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let Ok(listing) = fs::read_dir(folder) else { return Vec::new() };
    let mut paths: Vec<_> = listing.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// A file that is read again and again. It stays open while it works: each read from its start gives a new value.
pub struct Attribute {
    path: PathBuf,
    file: Option<File>,
}

impl Attribute {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// `None` for a file that this GPU or kernel doesn't have, so that it isn't looked for on every read.
    pub fn if_present(path: PathBuf) -> Option<Self> {
        if path.exists() { Some(Self::new(path)) } else { None }
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T, String> {
        self.parse(|text| text.parse().ok())
    }

    /// The error is the reason to show an operator.
    pub fn parse<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, String> {
        let mut bytes = [0; MAX_VALUE_BYTES];
        let length = self.read(&mut bytes).map_err(|error| self.explain(&error))?;
        let text = String::from_utf8_lossy(&bytes[..length]);
        parse(text.trim())
            .ok_or_else(|| format!("{} holds {:?}, which is no reading", self.path.display(), text.trim()))
    }

    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let file = match self.file.take() {
            Some(file) => file,
            None => File::open(&self.path)?,
        };
        let length = file.read_at(bytes, 0)?;
        self.file = Some(file);
        Ok(length)
    }

    fn explain(&self, error: &io::Error) -> String {
        let path = self.path.display();
        // amdgpu's own answer, not the file's mode, which gives EACCES.
        if matches!(Errno::from_io_error(error), Some(Errno::PERM | Errno::BUSY)) {
            return format!(
                "cannot read {path}: the GPU is resetting or suspended; if that lasts, see the kernel's log"
            );
        }
        match error.kind() {
            io::ErrorKind::NotFound => format!("there is no {path}: this GPU or kernel doesn't report it"),
            io::ErrorKind::PermissionDenied => format!("cannot read {path}: {error}; let the agent's user read it"),
            _ => format!("cannot read {path}: {error}; see the kernel's log"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_s_mode_is_blamed_on_permissions() {
        let advice = |errno: Errno| Attribute::new("gpu_busy_percent".into()).explain(&errno.into());

        assert!(advice(Errno::ACCESS).contains("let the agent's user read it"));
        assert!(advice(Errno::PERM).contains("resetting or suspended"));
    }
}
