//! Saves what the agent has recorded, and deletes what is too old.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::OFlags;

use super::{HISTORY, Listing, open_to_read, read_lines};
use crate::state_folder::{Folder, Space, StateError};
use meris_core::history::files::{self, CURRENT, DayFile, FULL_FILE_BYTES};
use meris_core::history::{Entry, Line, Lines, RecordedGpu, Save};

const DRAFT: &str = "current.new";

/// Only the agent that holds the run lock has one.
pub struct Writer {
    folder: Folder,
    /// Until this is set, the current file is an earlier run's, whose unfinished entries are nowhere else.
    has_taken_over: bool,
    /// The last file that was appended to, and the GPUs as it names them.
    named: Option<(DayFile, Vec<RecordedGpu>)>,
}

impl Writer {
    pub fn new(folder: Folder) -> Self {
        Self { folder, has_taken_over: false, named: None }
    }

    pub fn save(&mut self, save: &Save) -> Result<(), StateError> {
        self.try_to_save(save).map_err(self.folder.failed("record the history in", HISTORY))
    }

    fn try_to_save(&mut self, save: &Save) -> io::Result<()> {
        let path = self.folder.path().join(HISTORY);
        let directory = self.make_folder(&path)?;
        // Deleting comes first, as it may make the room for the rest.
        self.delete_old_files(save)?;
        let space = Space::of(&self.folder)?;
        if !files::disk_has_room(space.free_bytes, space.total_bytes) {
            return Err(io::Error::new(ErrorKind::StorageFull, "the disk is nearly full"));
        }
        if !self.has_taken_over {
            self.finish_earlier_run()?;
            self.has_taken_over = true;
            self.delete_old_files(save)?;
        }
        self.append(&save.gpus, &save.finished)?;

        let mut current = Lines::default();
        current.add_gpus(&save.gpus);
        current.add_entries(&save.unfinished);
        let mut draft = self.open_to_write(DRAFT, OpenOptions::new().write(true).truncate(true))?;
        draft.write_all(current.0.as_bytes())?;
        draft.sync_data()?;
        fs::rename(path.join(DRAFT), path.join(CURRENT))?;
        directory.sync_all()
    }

    fn make_folder(&self, path: &Path) -> io::Result<File> {
        let is_new = match DirBuilder::new().mode(0o700).create(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
            made => made.map(|()| true)?,
        };
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW;
        let directory = File::options().read(true).custom_flags(flags.bits() as i32).open(path)?;
        if is_new {
            directory.set_permissions(Permissions::from_mode(0o750))?;
            self.folder.give_to_owner(&directory)?;
            File::open(self.folder.path())?.sync_all()?;
        }
        Ok(directory)
    }

    fn delete_old_files(&self, save: &Save) -> io::Result<()> {
        for day in save.retention.files_to_delete(&Listing::of(&self.folder)?.days) {
            self.folder.remove(&format!("{HISTORY}/{day}"));
        }
        Ok(())
    }

    fn finish_earlier_run(&mut self) -> io::Result<()> {
        let mut gpus = Vec::new();
        let mut entries = Vec::new();
        let take = |line: Line| match line {
            Line::Gpu(gpu) => gpus.push(gpu),
            Line::Entry(id, entry) => entries.push((id.to_owned(), entry)),
        };
        // What can't be read of it is at most an hour, and must not stop the record for good.
        let _ = open_to_read(&self.folder, CURRENT).and_then(|file| read_lines(file, take));
        self.append(&gpus, &entries)
    }

    fn append(&mut self, gpus: &[RecordedGpu], entries: &[(String, Entry)]) -> io::Result<()> {
        let day_of = |(_, entry): &(String, Entry)| DayFile::first_of_day(entry.from);
        for of_one_day in entries.chunk_by(|a, b| day_of(a) == day_of(b)) {
            let day = self.file_with_room(day_of(&of_one_day[0]))?;
            let mut file = self.open_to_write(&day.to_string(), OpenOptions::new().read(true).append(true))?;
            let size = file.metadata()?.len();

            let mut lines = Lines::default();
            if size > 0 && !ends_a_line(&file, size)? {
                lines.0.push('\n');
            }
            let named = Some((day, gpus.to_vec()));
            if size == 0 || self.named != named {
                lines.add_gpus(gpus);
            }
            lines.add_entries(of_one_day);
            if let Err(error) = file.write_all(lines.0.as_bytes()) {
                // Half a line would be taken for damage.
                let _ = file.set_len(size);
                return Err(error);
            }
            file.sync_data()?;
            self.named = named;
        }
        Ok(())
    }

    fn file_with_room(&self, first: DayFile) -> io::Result<DayFile> {
        let days = Listing::of(&self.folder)?.days;
        Ok(match days.into_iter().rfind(|(day, _)| day.start == first.start) {
            Some((last, size)) if size < FULL_FILE_BYTES => last,
            Some((last, _)) => DayFile { part: last.part.saturating_add(1), ..last },
            None => first,
        })
    }

    fn open_to_write(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let file = self.folder.open(&format!("{HISTORY}/{name}"), options.create(true).mode(0o600))?;
        // The service's umask would keep the group out.
        file.set_permissions(Permissions::from_mode(0o640))?;
        self.folder.give_to_owner(&file)?;
        Ok(file)
    }
}

/// A power cut can leave half a line, which must not spoil the next.
fn ends_a_line(file: &File, size: u64) -> io::Result<bool> {
    let mut last = [0];
    file.read_exact_at(&mut last, size - 1)?;
    Ok(last == *b"\n")
}
