//! The owner's pauses: what one holds, and what `unpause` does to it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use telemetry_types::Description;

use super::FormatError;
use crate::config::Selector;
use crate::text::printable;

const VERSION: u64 = 1;
const MAX_PAUSES: usize = 1024;
const MAX_GPU_NAMES: usize = 4096;
const MAX_TEXT_BYTES: usize = 2 << 20;

/// Every pause that is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pauses {
    pub list: Vec<Pause>,
    /// Why some can't be read. Those may cover any GPU.
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub id: Option<String>,
    pub reason: Option<String>,
    /// The GPUs, by id or PCI address. `None` is every GPU, also one that appears later.
    pub gpus: Option<Vec<String>>,
    /// The GPUs that `unpause --gpu` has taken out of a pause of every GPU.
    pub except_gpus: Vec<String>,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    /// Set where the pause ends at the next reboot.
    pub boot_id: Option<String>,
    /// Set to the program's name where the pause lasts for as long as a command runs.
    pub command: Option<String>,
    /// Who made it. Under sudo, that is the user who called sudo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    /// That user's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

/// What the pauses in force add up to. Any member of the group can add pauses, and the agent must stay small.
#[derive(Default)]
pub struct PauseTotals {
    pauses: usize,
    gpu_names: usize,
    text_bytes: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PauseLimit {
    #[error("the limit is {MAX_PAUSES} pauses")]
    Pauses,
    #[error("the pauses may name {MAX_GPU_NAMES} GPUs in all")]
    GpuNames,
    #[error("the pauses may hold {} MiB of text in all", MAX_TEXT_BYTES >> 20)]
    Text,
}

impl PauseTotals {
    pub fn add(&mut self, pause: &Pause) -> Result<(), PauseLimit> {
        let gpu_names = pause.gpus.iter().flatten().chain(&pause.except_gpus);
        let other_texts = [&pause.id, &pause.reason, &pause.boot_id, &pause.command, &pause.user];
        self.pauses += 1;
        self.gpu_names += gpu_names.clone().count();
        self.text_bytes += gpu_names.chain(other_texts.into_iter().flatten()).map(String::len).sum::<usize>();

        if self.pauses > MAX_PAUSES {
            return Err(PauseLimit::Pauses);
        }
        if self.gpu_names > MAX_GPU_NAMES {
            return Err(PauseLimit::GpuNames);
        }
        if self.text_bytes > MAX_TEXT_BYTES {
            return Err(PauseLimit::Text);
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u64,
    #[serde(flatten)]
    pause: Pause,
}

impl Pause {
    /// Covers every GPU until `unpause`.
    pub fn starting(since: Timestamp) -> Self {
        Self {
            id: None,
            reason: None,
            gpus: None,
            except_gpus: Vec::new(),
            since,
            until: None,
            boot_id: None,
            command: None,
            uid: None,
            user: None,
        }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, FormatError> {
        let file: File = serde_json::from_slice(bytes).map_err(|error| FormatError::Damaged(error.line()))?;
        if file.version > VERSION {
            return Err(FormatError::Newer(file.version));
        }
        Ok(file.pause)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        super::to_json_file(&File { version: VERSION, pause: self.clone() })
    }

    pub fn has_ended(&self, now: Timestamp, boot_id: &str) -> bool {
        let time_is_up = self.until.is_some_and(|until| now >= until);
        let has_rebooted = self.boot_id.as_ref().is_some_and(|own| own != boot_id);
        time_is_up || has_rebooted
    }

    pub fn covers(&self, id: &str, gpu: &Description) -> bool {
        let names_it = |text: &String| Selector::new(text).matches(id, gpu.uuid.as_deref(), gpu.pci);
        match &self.gpus {
            Some(gpus) => gpus.iter().any(names_it),
            None => !self.except_gpus.iter().any(names_it),
        }
    }

    /// Who made it, in a form that is safe to show.
    pub fn maker(&self) -> Option<String> {
        match &self.user {
            Some(name) => Some(printable(name)),
            None => self.uid.map(|uid| format!("uid {uid}")),
        }
    }

    /// `alice`, or `alice's python` for a command's pause.
    pub fn who(&self) -> Option<String> {
        let command = self.command.as_deref().map(printable);
        match (self.maker(), command) {
            (Some(maker), Some(command)) => Some(format!("{maker}'s {command}")),
            (maker, command) => maker.or(command),
        }
    }

    /// Why it was made, in one line that is safe to show.
    pub fn describe(&self) -> String {
        let why = match (&self.reason, &self.command) {
            (Some(reason), _) => reason.clone(),
            (None, Some(command)) => format!("while {command} runs"),
            (None, None) => "by the owner".into(),
        };
        match &self.id {
            Some(id) => printable(&format!("{why} (id {id})")),
            None => printable(&why),
        }
    }

    /// The same for the status, whose sentences name no program or user.
    pub fn describe_without_names(&self) -> String {
        let end = match (&self.command, self.until) {
            (Some(_), _) => "while a command runs",
            (None, Some(_)) => "for a set time",
            (None, None) => "until unpause",
        };
        let why = self.reason.as_deref().unwrap_or(end);
        match &self.id {
            Some(id) => printable(&format!("{why}, id {id}")),
            None => printable(why),
        }
    }
}

/// Which pauses `unpause` ends.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// This user's own, or for root everybody's.
    WithoutId {
        uid: u32,
    },
    Id(String),
    All,
}

#[derive(Serialize, Deserialize)]
pub struct Unpause {
    pub scope: Scope,
    /// Only these GPUs are taken out of the pauses. Empty ends them whole.
    pub gpus: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum PauseChange {
    Unchanged,
    Narrowed(Box<Pause>),
    Ended,
}

impl Unpause {
    pub fn apply(&self, pause: &Pause) -> PauseChange {
        if !self.concerns(pause) {
            return PauseChange::Unchanged;
        }
        if self.gpus.is_empty() {
            return PauseChange::Ended;
        }
        let mut narrowed = pause.clone();
        for gpu in &self.gpus {
            if let Some(gpus) = &mut narrowed.gpus {
                gpus.retain(|paused| !paused.eq_ignore_ascii_case(gpu));
            } else if !narrowed.except_gpus.contains(gpu) {
                narrowed.except_gpus.push(gpu.clone());
            }
        }
        if narrowed == *pause {
            return PauseChange::Unchanged;
        }
        if narrowed.gpus.as_ref().is_some_and(Vec::is_empty) {
            return PauseChange::Ended;
        }
        PauseChange::Narrowed(Box::new(narrowed))
    }

    fn concerns(&self, pause: &Pause) -> bool {
        // A command relies on having the GPU, so nothing short of `--all` takes it away.
        if pause.command.is_some() {
            return self.scope == Scope::All;
        }
        match &self.scope {
            Scope::WithoutId { uid } => pause.id.is_none() && (*uid == 0 || pause.uid == Some(*uid)),
            Scope::Id(id) => pause.id.as_ref() == Some(id),
            Scope::All => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::gpu;

    const BY_ROOT: Scope = Scope::WithoutId { uid: 0 };
    const VERSION_1: &str = include_str!("../../../tests/fixtures/pause-v1.json");

    fn pause() -> Pause {
        Pause::starting(Timestamp::UNIX_EPOCH)
    }

    fn unpause(scope: Scope, gpus: &[&str]) -> Unpause {
        Unpause { scope, gpus: gpus.iter().map(ToString::to_string).collect() }
    }

    #[test]
    fn a_version_1_file_opens_whole() {
        let pause = Pause::parse(VERSION_1.as_bytes()).unwrap();
        assert_eq!(pause.describe(), "a long render (id job-7)");
        assert_eq!(String::from_utf8(pause.to_bytes()).unwrap(), VERSION_1);
    }

    #[test]
    fn a_pause_ends_at_its_time_or_with_its_boot() {
        let end = Timestamp::from_second(60).unwrap();
        let timed = Pause { until: Some(end), ..pause() };
        assert!(!timed.has_ended(Timestamp::UNIX_EPOCH, "later boot"));
        assert!(timed.has_ended(end, "boot"));

        let until_reboot = Pause { boot_id: Some("boot".into()), ..pause() };
        assert!(!until_reboot.has_ended(end, "boot"));
        assert!(until_reboot.has_ended(end, "later boot"));
    }

    #[test]
    fn each_scope_ends_its_own_pauses_and_only_all_ends_a_commands() {
        let with_id = Pause { id: Some("a".into()), ..pause() };
        let of_command = Pause { command: Some("game".into()), ..with_id.clone() };
        let ended = |scope| {
            let request = unpause(scope, &[]);
            [&pause(), &with_id, &of_command].map(|pause| request.apply(pause) == PauseChange::Ended)
        };
        assert_eq!(ended(BY_ROOT), [true, false, false]);
        assert_eq!(ended(Scope::Id("a".into())), [false, true, false]);
        assert_eq!(ended(Scope::Id("b".into())), [false, false, false]);
        assert_eq!(ended(Scope::All), [true, true, true]);
    }

    #[test]
    fn a_bare_unpause_ends_only_the_callers_own_pauses_and_roots_ends_everybodys() {
        let alices = Pause { uid: Some(1000), ..pause() };
        let ended_by = |uid| unpause(Scope::WithoutId { uid }, &[]).apply(&alices) == PauseChange::Ended;
        assert_eq!([1000, 1001, 0].map(ended_by), [true, false, true]);
    }

    #[test]
    fn the_limits_count_all_the_pauses_together() {
        let first_refusal = |pause: Pause| {
            let mut totals = PauseTotals::default();
            (1..).find_map(|count| Some((count, totals.add(&pause).err()?))).unwrap()
        };
        assert_eq!(first_refusal(pause()), (1025, PauseLimit::Pauses));
        assert_eq!(first_refusal(Pause { gpus: Some(vec!["a".into(); 128]), ..pause() }), (33, PauseLimit::GpuNames));
        assert_eq!(first_refusal(Pause { reason: Some("a".repeat(4096)), ..pause() }), (513, PauseLimit::Text));
    }

    #[test]
    fn a_gpu_taken_out_of_a_pause_of_all_leaves_the_rest_and_later_gpus_paused() {
        let PauseChange::Narrowed(rest) = unpause(BY_ROOT, &["GPU-1"]).apply(&pause()) else { panic!() };
        assert!(!rest.covers("GPU-1", &gpu(1)));
        assert!(rest.covers("GPU-9", &gpu(9)));
    }

    #[test]
    fn taking_out_the_last_gpu_ends_a_pause_and_another_gpu_changes_nothing() {
        let of_one = Pause { gpus: Some(vec!["GPU-1".into()]), ..pause() };
        assert_eq!(unpause(BY_ROOT, &["GPU-1"]).apply(&of_one), PauseChange::Ended);
        assert_eq!(unpause(BY_ROOT, &["GPU-2"]).apply(&of_one), PauseChange::Unchanged);
    }
}
