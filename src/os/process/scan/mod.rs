//! Finds games, named programs and the GPUs' holders among the host's processes.
//!
//! Listing 2,000 processes takes 2 ms, and reading one file of each 20 ms. So a look reads only the new processes, those
//! that matter already, and a ninth of the rest. Any read may block, so this runs on a thread of its own.

mod proc_folder;
mod progress;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use meris_core::processes::{Found, Process, Program, Question, Stat};

use self::proc_folder::ProcFolder;
pub use self::progress::Progress;

/// An old process can become another program too. With a look each second, that is seen within 10 s.
const LOOKS_PER_SWEEP: u32 = 9;
/// A new process is still a copy of its parent, and becomes its own program a moment later.
const LOOKS_WHILE_NEW: usize = 3;
/// With more new pids than this, listing is cheaper than trying each.
const MOST_PIDS_TRIED: u32 = 500;
/// Bounds what a name such as `bash` can make us keep. The holders come on top.
const MAX_MATCHES: usize = 1024;
const MAX_ANCESTORS: usize = 64;

pub struct Scanner {
    folder: ProcFolder,
    progress: Arc<Progress>,
    /// Of the earlier scanners that were left stuck in a read.
    stuck: Vec<Arc<Progress>>,
    question: Question,
    seen: HashMap<u32, Seen>,
    /// The holders, and what the question searches for.
    kept: BTreeMap<u32, Process>,
    newest_pid: Option<u32>,
    /// For each of the last few looks, the pids that were new then.
    new_pids: VecDeque<Vec<u32>>,
    looks: u32,
    hidden: Option<String>,
}

/// Just enough to tell whether a process has to be read again.
#[derive(Clone, Copy, Default)]
struct Seen {
    cpu_time: Option<Duration>,
    /// Of its name and its start. `None` if its command line is still to be read.
    fingerprint: Option<u64>,
    is_kernel_thread: bool,
}

impl Scanner {
    pub fn new(root: PathBuf, progress: Arc<Progress>, stuck: Vec<Arc<Progress>>) -> Self {
        Self {
            folder: ProcFolder::at(root),
            progress,
            stuck,
            question: Question::default(),
            seen: HashMap::new(),
            kept: BTreeMap::new(),
            newest_pid: None,
            new_pids: VecDeque::new(),
            looks: 0,
            hidden: None,
        }
    }

    pub fn look(&mut self, question: Question) -> Found {
        let is_a_new_search = question.games != self.question.games || question.programs != self.question.programs;
        if is_a_new_search {
            self.seen.clear();
            self.newest_pid = None;
        }
        self.question = question;

        let new_pids = self.recent_pids();
        let turn = self.looks % LOOKS_PER_SWEEP;
        let mut pids: Vec<u32> = self.seen.keys().copied().filter(|pid| pid % LOOKS_PER_SWEEP == turn).collect();
        pids.extend(self.question.holders.iter().chain(self.kept.keys()).chain(&new_pids));
        for pid in pids {
            self.update(pid, new_pids.contains(&pid));
        }
        self.kept.retain(|pid, it| self.question.holders.contains(pid) || self.question.searches_for(&it.program));
        let processes = self.with_ancestors();
        self.progress.end();

        if turn == 0 {
            self.hidden = self.folder.why_hidden();
        }
        self.looks = self.looks.wrapping_add(1);
        Found { question: self.question.clone(), processes, hidden: self.hidden.clone() }
    }

    /// Those that were new at this look or one of the last few.
    fn recent_pids(&mut self) -> BTreeSet<u32> {
        if !self.question.searches() {
            return BTreeSet::new();
        }
        let new_pids = self.pids_since_last_look();
        for pid in &new_pids {
            // Whatever had the pid before has ended.
            self.seen.remove(pid);
        }
        self.new_pids.push_front(new_pids);
        self.new_pids.truncate(LOOKS_WHILE_NEW);
        self.new_pids.iter().flatten().copied().collect()
    }

    /// The kernel hands pids out in order, and starts again from the bottom when it runs out.
    fn pids_since_last_look(&mut self) -> Vec<u32> {
        let before = self.newest_pid;
        self.newest_pid = self.folder.newest_pid();
        let handed_out = before.zip(self.newest_pid);
        if let Some((before, newest)) = handed_out
            && self.folder.has_our_pids
            && newest.checked_sub(before).is_some_and(|count| count <= MOST_PIDS_TRIED)
        {
            return (before + 1..=newest).collect();
        }

        let is_reused = |pid: u32| match handed_out {
            Some((before, newest)) if before <= newest => (before..=newest).contains(&pid),
            Some((before, newest)) => pid >= before || pid <= newest,
            None => false,
        };
        let listed = self.folder.pids();
        listed.into_iter().filter(|pid| !self.seen.contains_key(pid) || is_reused(*pid)).collect()
    }

    fn update(&mut self, pid: u32, is_new: bool) {
        let earlier = self.seen.get(&pid).copied().unwrap_or_default();
        let is_a_new_holder = self.question.holders.contains(&pid) && !self.kept.contains_key(&pid);

        // A process that hasn't run can't have changed, and its CPU time costs a tenth of what a file does.
        let cpu_time = self.folder.cpu_time(pid);
        if self.folder.has_our_pids && cpu_time.is_none() {
            return self.forget(pid);
        }
        let has_not_run = cpu_time.is_some() && cpu_time == earlier.cpu_time;
        if earlier.is_kernel_thread || (has_not_run && !is_a_new_holder) {
            return;
        }

        let Some(stat) = self.stat(pid).filter(|stat| !stat.has_ended) else {
            self.forget(pid);
            // It is there, so a later sweep tries again. We may only have been out of descriptors.
            if cpu_time.is_some() {
                self.seen.insert(pid, Seen::default());
            }
            return;
        };
        let mut seen =
            Seen { cpu_time, fingerprint: Some(fingerprint(&stat)), is_kernel_thread: stat.is_kernel_thread };
        let has_changed = seen.fingerprint != earlier.fingerprint;
        if has_changed || is_new || is_a_new_holder || Program::may_be_cut(&stat.comm) {
            let is_complete = self.read_program(pid, &stat, has_changed);
            if !is_complete && !stat.is_kernel_thread {
                seen = Seen::default();
            }
        }
        self.seen.insert(pid, seen);
    }

    /// Says whether it had a command line. A process has none for a moment while it becomes another program.
    fn read_program(&mut self, pid: u32, stat: &Stat, has_changed: bool) -> bool {
        let may_hang = self.times_stuck_on(pid) > 0;
        let cmdline = if may_hang { Vec::new() } else { self.folder.cmdline(pid) };
        if cmdline.is_empty() && !has_changed && self.kept.contains_key(&pid) {
            // It is ending, and what we know of it is better than this.
            return true;
        }
        let program = Program::of(&stat.comm, &cmdline);

        let is_a_match = self.question.searches_for(&program) && !stat.is_kernel_thread;
        let has_room = self.kept.len() < MAX_MATCHES + self.question.holders.len() || self.kept.contains_key(&pid);
        let is_wanted = self.question.holders.contains(&pid) || (is_a_match && has_room);
        let is_kept_already = !has_changed && self.kept.get(&pid).is_some_and(|kept| kept.program == program);
        if !is_wanted {
            self.kept.remove(&pid);
        } else if !is_kept_already {
            // What hung may have been the look-up of its user's name.
            let may_ask_name = self.stuck.iter().all(|stuck| !stuck.is_asking_for_a_name());
            let user = self.folder.uid(pid).map(|uid| self.user_name(uid, may_ask_name));
            self.kept.insert(pid, Process { program, user, place: self.folder.place(pid), ancestors: Vec::new() });
        }
        !cmdline.is_empty()
    }

    fn user_name(&self, uid: u32, may_ask: bool) -> String {
        let account = if may_ask { self.progress.asking_for_a_name(|| crate::os::ffi::account(uid)) } else { None };
        account.map_or_else(|| format!("uid {uid}"), |account| meris_core::text::printable(&account.name))
    }

    /// A driver lists a process until its memory is freed. It keeps its name that long, so an ignored one stays ignored.
    fn forget(&mut self, pid: u32) {
        self.seen.remove(&pid);
        if !self.question.holders.contains(&pid) {
            self.kept.remove(&pid);
        }
    }

    /// After one hang we spare a process's command line, and after a second all of it.
    fn stat(&self, pid: u32) -> Option<Stat> {
        self.progress.begin(pid);
        if self.times_stuck_on(pid) > 1 { None } else { self.folder.stat(pid) }
    }

    fn times_stuck_on(&self, pid: u32) -> usize {
        self.stuck.iter().filter(|stuck| stuck.is_reading(pid)).count()
    }

    /// Parents change when they end, so they are read afresh.
    fn with_ancestors(&self) -> BTreeMap<u32, Process> {
        let mut processes = self.kept.clone();
        if !processes.values().any(|process| self.question.searches_for(&process.program)) {
            return processes;
        }
        let mut parents = HashMap::new();
        for (pid, process) in &mut processes {
            let mut child = *pid;
            while process.ancestors.len() < MAX_ANCESTORS {
                let Some(parent) = *parents.entry(child).or_insert_with(|| self.parent(child)) else { break };
                process.ancestors.push(parent);
                child = parent;
            }
        }
        processes
    }

    fn parent(&self, pid: u32) -> Option<u32> {
        self.stat(pid).map(|stat| stat.parent).filter(|parent| *parent != 0)
    }
}

fn fingerprint(stat: &Stat) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&stat.comm, stat.started).hash(&mut hasher);
    hasher.finish()
}
