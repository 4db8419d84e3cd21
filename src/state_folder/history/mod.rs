//! The folder of the record, which the service's group may read. `meris_core::history::files` has its layout.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};

pub use self::reader::{count_offered, read, read_lines};
pub use self::writer::Writer;
use super::Folder;
use meris_core::history::files::{self, DayFile};

const HISTORY: &str = "history";

fn open_to_read(folder: &Folder, name: &str) -> io::Result<File> {
    folder.open(&format!("{HISTORY}/{name}"), OpenOptions::new().read(true))
}

#[derive(Default)]
struct Listing {
    /// In order, each with its size.
    days: Vec<(DayFile, u64)>,
    of_another_version: Vec<String>,
}

impl Listing {
    /// A missing folder is an empty one.
    fn of(folder: &Folder) -> io::Result<Self> {
        let mut listing = Self::default();
        let entries = match fs::read_dir(folder.path().join(HISTORY)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(listing),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some(day) = DayFile::named(&name) {
                listing.days.push((day, entry.metadata().map_or(0, |file| file.len())));
            } else if files::is_of_another_version(&name) {
                listing.of_another_version.push(name);
            }
        }
        listing.days.sort_unstable();
        Ok(listing)
    }
}
