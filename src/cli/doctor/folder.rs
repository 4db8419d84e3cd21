//! The state folder: whether it can be read, and whether a new token could be saved in it.

use std::path::Path;

use super::checks::{Checks, Finding};
use crate::state_folder::{Folder, Space};
use crate::ui::units;
use meris_core::history::files::disk_has_room;
use meris_core::state::State;

/// Enough for the state of a host with many GPUs, which is written beside the old one.
const ROOM_FOR_THE_STATE: u64 = 64 << 10;

/// Gives the state, if it can be read.
pub fn check(checks: &mut Checks, path: &Path) -> Option<State> {
    let folder = Folder::at(path);
    let state = folder.load();
    let lack_of_space = Space::of(&folder).ok().and_then(|space| lack_of_space(&space, path));
    let (finding, detail) = match (&state, lack_of_space, folder.check_writable()) {
        (Err(error), ..) => (Finding::Failed, error.to_string()),
        (_, Some(lack), _) => lack,
        (.., Err(error)) => (Finding::Failed, error.to_string()),
        _ => (Finding::Ok, path.display().to_string()),
    };
    checks.add("state", finding, detail);
    state.ok()
}

fn lack_of_space(space: &Space, path: &Path) -> Option<(Finding, String)> {
    let disk = format!("the disk of {}", path.display());
    if space.is_read_only {
        let remedy = "mount it read-write, or set state_dir to a disk with space";
        return Some((Finding::Failed, format!("{disk} is read-only, so no token or pause can be saved; {remedy}")));
    }
    // A file system that gives no size, like ramfs, can't be told to be full.
    if space.total_bytes > 0 && space.free_bytes < ROOM_FOR_THE_STATE {
        return Some((Finding::Failed, format!("{disk} is full, so no token or pause can be saved; free some space")));
    }
    if !disk_has_room(space.free_bytes, space.total_bytes) {
        let free = units::bytes(space.free_bytes);
        return Some((
            Finding::Warning,
            format!("{disk} has only {free} free, so no history is saved; free some space"),
        ));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_is_read_only_full_or_nearly_full_is_named_as_such() {
        let said = |free_bytes, is_read_only| {
            let space = Space { free_bytes, total_bytes: 1 << 30, is_read_only };
            lack_of_space(&space, Path::new("/state")).map(|(finding, detail)| (finding == Finding::Failed, detail))
        };
        assert!(said(1 << 29, true).is_some_and(|(fails, detail)| fails && detail.contains("/state is read-only")));
        assert!(said(4096, false).is_some_and(|(fails, detail)| fails && detail.contains("/state is full")));
        assert!(said(1 << 20, false).is_some_and(|(fails, detail)| !fails && detail.contains("only 1 MiB free")));
        assert!(said(1 << 29, false).is_none());
    }
}
