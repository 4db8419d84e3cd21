//! What the settings depend on besides the file, and where the file and the state folder are by default.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::os::files::Stamp;

const SYSTEM_FILE: &str = "/etc/meris-agent/agent.toml";
pub const SYSTEM_STATE_DIR: &str = "/var/lib/meris-agent";

#[derive(Clone, Default)]
pub struct Inputs {
    pub file: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
    /// The flag as typed, the key that it sets, and the value.
    pub flags: Vec<(&'static str, String, String)>,
    pub host_name: String,
    pub is_root: bool,
}

impl Inputs {
    /// An empty variable counts as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn config_file(&self) -> Option<PathBuf> {
        if let Some(file) = &self.file {
            return Some(file.clone());
        }
        if let Some(file) = self.variable("MERIS_CONFIG") {
            return Some(file.into());
        }
        if let Some(folder) = self.xdg_folder("XDG_CONFIG_HOME", ".config") {
            let users_file = folder.join("agent.toml");
            if users_file.exists() {
                return Some(users_file);
            }
        }
        // A system file that we may not look at is an error to report: skipping it would fall back to other settings.
        let may_exist = Path::new(SYSTEM_FILE).try_exists().unwrap_or(true);
        if may_exist { Some(SYSTEM_FILE.into()) } else { None }
    }

    /// A pipe counts as missing, since it can't be read again.
    pub fn file_stamp(&self) -> Stamp {
        self.config_file().filter(|path| path.is_file()).map_or(Stamp::Missing, |path| Stamp::of(&path))
    }

    pub(super) fn default_state_dir(&self) -> String {
        if let Some(folders) = self.variable("STATE_DIRECTORY") {
            return folders.split(':').next().unwrap_or(folders).to_owned();
        }
        if self.is_root || is_a_services_folder(Path::new(SYSTEM_STATE_DIR)) {
            return SYSTEM_STATE_DIR.to_owned();
        }
        match self.xdg_folder("XDG_STATE_HOME", ".local/state") {
            Some(folder) => folder.display().to_string(),
            None => SYSTEM_STATE_DIR.to_owned(),
        }
    }

    /// Whether an agent would use this folder by default, as the system's service or as this user.
    pub fn is_usual_state_dir(&self, folder: &Path) -> bool {
        let users_own = self.xdg_folder("XDG_STATE_HOME", ".local/state").filter(|_| !self.is_root);
        // Up to systemd 252, a user unit's `StateDirectory=meris-agent` is under `.config`.
        let is_a_units = folder == Path::new(&self.default_state_dir()) && folder.ends_with("meris-agent");
        folder == Path::new(SYSTEM_STATE_DIR) || is_a_units || users_own.is_some_and(|own| own == folder)
    }

    /// Whether this command names the folder itself, and doesn't leave that to a file or the default.
    pub fn gives_state_dir(&self) -> bool {
        self.variable("MERIS_STATE_DIR").is_some() || self.flags.iter().any(|(_, key, _)| key == "state_dir")
    }

    pub fn gives_config_file(&self) -> bool {
        self.file.is_some() || self.variable("MERIS_CONFIG").is_some()
    }

    fn xdg_folder(&self, variable: &str, under_home: &str) -> Option<PathBuf> {
        let base = match self.variable(variable) {
            Some(folder) => PathBuf::from(folder),
            None => Path::new(self.variable("HOME")?).join(under_home),
        };
        Some(base.join("meris-agent"))
    }
}

/// A folder that only root can enter is none. One stray `sudo meris-agent pause` makes such a folder, and it must not
/// cut a user off from their own.
fn is_a_services_folder(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|entry| entry.uid() != 0 || entry.mode() & 0o077 != 0)
}
