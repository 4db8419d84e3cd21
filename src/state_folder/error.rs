//! What can go wrong in the state folder, and the remedy.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use meris_core::state::{FormatError, PauseLimit};

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("cannot {action} {}: {cause}; {}", path.display(), remedy(cause))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Format { path: PathBuf, cause: FormatError },
    #[error("cannot use {}: it is damaged; replace it with {}, which has the tokens", path.display(), copy.display())]
    Rescued { path: PathBuf, copy: PathBuf },
    #[error("cannot save {}: it has a token from elsewhere; restart the agent to use that file", path.display())]
    Replaced { path: PathBuf },
    #[error("cannot add the pause, as {0}; end some, or all with `meris-agent unpause --all`")]
    TooManyPauses(PauseLimit),
}

impl StateError {
    /// Another meris-agent holds the lock.
    pub fn is_busy(&self) -> bool {
        self.is(ErrorKind::ResourceBusy)
    }

    pub(super) fn forbids_overwriting(&self) -> bool {
        matches!(
            self,
            Self::Rescued { .. } | Self::Replaced { .. } | Self::Format { cause: FormatError::Damaged(_), .. }
        )
    }

    pub fn is(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == kind)
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied => "use sudo, or run as the folder's owner",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space",
        ErrorKind::ReadOnlyFilesystem => "check the disk, and mount it for writing",
        ErrorKind::ResourceBusy => "wait for that meris-agent, or stop it",
        _ => "state_dir must be a writable folder that holds the agent's own files and no links",
    }
}
