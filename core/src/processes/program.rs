//! What a process runs, by its `comm` and its `cmdline`.

use super::launchers;
use crate::text::{printable, printable_up_to};

/// The kernel cuts `comm` to this many bytes.
const LONGEST_COMM: usize = 15;
const MAX_NAME_CHARS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// Safe to show. It is one of the names that the program answers to, so the owner can copy it into a setting.
    pub name: String,
    /// It is the wrapper under which Steam, Lutris or Heroic runs a game.
    pub runs_a_game: bool,
    /// Its first argument ends in `.exe`, as under Wine.
    pub is_for_windows: bool,
    /// In lower case.
    known_as: [String; 3],
}

impl Program {
    /// `cmdline` is empty where it couldn't be read.
    pub fn of(comm: &str, cmdline: &[u8]) -> Self {
        let cmdline = String::from_utf8_lossy(cmdline);
        let arguments: Vec<&str> = cmdline.split('\0').collect();
        let file = file_name(arguments[0]);
        let game = launchers::game_run_by(&arguments);
        let name = game.clone().unwrap_or_else(|| name_to_show(comm, file));
        Self {
            runs_a_game: game.is_some(),
            is_for_windows: file.to_lowercase().ends_with(".exe"),
            known_as: [comm, file, &name].map(str::to_lowercase),
            name,
        }
    }

    /// Whether a `comm` may have been cut. Two programs can then share it.
    pub fn may_be_cut(comm: &str) -> bool {
        comm.len() >= LONGEST_COMM
    }

    /// `names` are in lower case.
    pub fn is_among<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> bool {
        names.into_iter().any(|name| self.known_as.contains(name))
    }
}

/// What follows the last `/` or `\`.
pub(super) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// A program can put its whole command line in its first argument. So that only completes a `comm` that was cut, and
/// only if it looks like a file's name.
fn name_to_show(comm: &str, file: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+".contains(c);
    // The cut may have split the last character.
    let start = &comm[..comm.floor_char_boundary(comm.len().saturating_sub(1))];
    if Program::may_be_cut(comm) && file.starts_with(start) && file.chars().all(is_plain) {
        return printable_up_to(file, MAX_NAME_CHARS);
    }
    let name = printable(comm.split(" -").next().unwrap_or(comm));
    if name.trim().is_empty() { "unnamed".into() } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answers_to(comm: &str, cmdline: &str, name: &str) -> bool {
        Program::of(comm, cmdline.as_bytes()).is_among([&name.to_owned()])
    }

    #[test]
    fn a_name_is_the_whole_comm_or_the_first_arguments_file() {
        assert!(answers_to("Render.py", "python3\0Render.py\0", "render.py"));
        assert!(answers_to("Main", "C:\\Program Files\\Big Game.EXE\0-x\0", "big game.exe"));
        assert!(answers_to("video-editor-pr", "/opt/Video-Editor-Pro\0", "video-editor-pro"));
        assert!(!answers_to("video-editor-pr", "/opt/video-editor-pro-updater\0", "video-editor-pro"));
        assert!(!answers_to("less", "less\0/opt/blender\0", "blender"));
        assert!(!answers_to("obsidian", "obsidian\0", "obs"));
    }

    #[test]
    fn only_the_first_argument_makes_it_a_windows_program() {
        assert!(Program::of("Main", b"Z:\\games\\Puzzle.Exe\0").is_for_windows);
        assert!(!Program::of("ls", b"ls\0puzzle.exe\0").is_for_windows);
    }

    #[test]
    fn the_name_shown_is_whole_holds_no_argument_and_works_in_a_setting() {
        let cases: [(&str, &[u8], &str); 7] = [
            ("fold-proteins-2", b"/opt/fold-proteins-2027\0--key=hunter2\0", "fold-proteins-2027"),
            ("fold-proteins-2", b"fold-proteins-2027 --key=hunter2\0", "fold-proteins-2"),
            ("worker", b"worker --url=https://host/hunter2\0", "worker"),
            ("db -phunter2", b"db -phunter2\0", "db"),
            ("py\x1bthon\n", b"\xff\xfe\0", "py thon"),
            ("kworker", b"", "kworker"),
            ("", b"", "unnamed"),
        ];
        for (comm, cmdline, name) in cases {
            let program = Program::of(comm, cmdline);
            assert_eq!(program.name, name);
            assert!(program.is_among([&name.to_owned()]), "{name}");
        }
    }
}
