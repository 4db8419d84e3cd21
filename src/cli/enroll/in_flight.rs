//! Notes each code beside the output before it is sent, so that the run after a kill knows which may be spent.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use crate::os::files::{open_plain_file, read_limited};
use meris_core::config::Server;
use meris_core::protocol::{Code, CodeHash};

/// Two notes for each row of the largest sheet, and room to spare.
const MAX_FILE_BYTES: u64 = 128 << 20;

/// One try to make a device.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Attempt {
    server: String,
    /// In lower case.
    name: String,
    code_hash: CodeHash,
}

/// A line of the file, which is only added to while codes are sent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Note {
    Sent(Attempt),
    Answered(Attempt),
}

/// The output's lock covers it too.
pub struct InFlight {
    path: PathBuf,
    file: File,
    server: String,
    unanswered: BTreeSet<Attempt>,
    /// Those of `unanswered` that earlier runs sent to this server.
    left_by_earlier_runs: BTreeSet<Attempt>,
}

impl InFlight {
    pub fn path_beside(output: &Path) -> PathBuf {
        output.with_added_extension("in-flight")
    }

    /// `enrolled` holds the names whose tokens are in the output, which settles them.
    pub fn open(path: PathBuf, server: &Server, enrolled: &HashSet<String>) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o600);
        let mut file = open_plain_file(&path, &mut options, OFlags::NOFOLLOW)?;
        let notes = read_limited(&file, MAX_FILE_BYTES)?;

        let mut unanswered = BTreeSet::new();
        // A line that a power cut left unfinished was never followed by its code.
        for note in notes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match note {
                Note::Sent(attempt) => unanswered.insert(attempt),
                Note::Answered(attempt) => unanswered.remove(&attempt),
            };
        }
        let server = server.to_string();
        unanswered.retain(|attempt| attempt.server != server || !enrolled.contains(&attempt.name));
        if !notes.is_empty() && !notes.ends_with(b"\n") {
            file.write_all(b"\n")?;
        }
        let left_by_earlier_runs = unanswered.iter().filter(|attempt| attempt.server == server).cloned().collect();
        Ok(Self { path, file, server, unanswered, left_by_earlier_runs })
    }

    /// Whether an earlier run sent a code for this name, and got no answer.
    pub fn was_left_in_doubt(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.left_by_earlier_runs.iter().any(|attempt| attempt.name == name)
    }

    /// Returns once the note is on the disk.
    pub fn sending(&mut self, name: &str, code: &Code) -> io::Result<()> {
        let attempt = self.attempt(name, code);
        self.unanswered.insert(attempt.clone());
        self.write(&Note::Sent(attempt))?;
        self.file.sync_data()
    }

    /// This try made no device, which says nothing about an earlier run's.
    pub fn made_no_device(&mut self, name: &str, code: &Code) {
        let attempt = self.attempt(name, code);
        if !self.left_by_earlier_runs.contains(&attempt) {
            self.answered(attempt);
        }
    }

    /// A code works once, so no earlier try has spent it.
    pub fn paired(&mut self, name: &str, code: &Code) {
        let attempt = self.attempt(name, code);
        self.left_by_earlier_runs.remove(&attempt);
        self.answered(attempt);
    }

    /// These names are paired, and any doubt about them has been reported. The file goes unless others are still in doubt.
    pub fn finish(mut self, told: &HashSet<String>) {
        for attempt in self.unanswered.clone() {
            if attempt.server == self.server && told.contains(&attempt.name) {
                self.answered(attempt);
            }
        }
        if self.unanswered.is_empty() {
            let _ = fs::remove_file(&self.path);
        }
    }

    fn answered(&mut self, attempt: Attempt) {
        self.unanswered.remove(&attempt);
        // Without this note, the worst is one warning too many.
        let _ = self.write(&Note::Answered(attempt));
    }

    fn attempt(&self, name: &str, code: &Code) -> Attempt {
        Attempt { server: self.server.clone(), name: name.to_lowercase(), code_hash: code.hash() }
    }

    fn write(&mut self, note: &Note) -> io::Result<()> {
        self.file.write_all((serde_json::to_string(note)? + "\n").as_bytes())
    }
}
