//! Turns each GPU's samples into entries, and says when to save them. It never waits for the disk.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::files::Retention;
use super::{Entry, HOUR, Lines, Millis, OfferedTime, RecordedGpu, SECOND, Usage};
use crate::agent::event::Now;
use crate::status::GpuState;
use crate::text::printable;

/// Soon, so that an agent that keeps being killed leaves a trace.
const FIRST_SAVE_AFTER: Duration = Duration::from_secs(5);
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// With this many entries unsaved, the next save doesn't wait for its minute.
const MANY_UNSAVED: usize = 512;
/// While the disk is full or hangs, the oldest entries past this number are dropped.
const MAX_UNSAVED: usize = 4096;
/// In one state, for one reason and in one hour. A session that keeps retrying must not push the record's past out.
const MAX_NEW_DETAILS: u32 = 8;
/// A smaller difference between the two clocks is no step.
const SMALLEST_STEP: Millis = 2 * SECOND;
/// Samples come each second. After this long without one, the agent was frozen, and the server has dropped it.
const LONGEST_SILENCE: Millis = 30 * SECOND;
const CLOCK_SETTLES_AFTER: Duration = Duration::from_secs(3600);

/// How one GPU stands now.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub gpu: RecordedGpu,
    pub state: GpuState,
    pub reason: Option<&'static str>,
    pub detail: Option<String>,
    pub who: Option<String>,
    /// Since the agent started.
    pub arrivals: u64,
    pub utilization_percent: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub watts: Option<f64>,
}

/// One write. Each entry comes with its GPU's id.
#[derive(Debug)]
pub struct Save {
    pub gpus: Vec<RecordedGpu>,
    pub finished: Vec<(String, Entry)>,
    pub unfinished: Vec<(String, Entry)>,
    pub retention: Retention,
}

#[derive(Default)]
pub struct Recorder {
    gpus: BTreeMap<String, Followed>,
    /// Finished entries that aren't known to be on the disk, oldest first.
    unsaved: VecDeque<(String, Entry)>,
    /// While a save is under way, how many of them it holds.
    being_saved: Option<usize>,
    last_save_failed: bool,
    next_save: Option<Duration>,
    /// The last sample's time, on both clocks. The second never goes back, except at a step.
    reached: Option<(Duration, Millis)>,
    last_step: Duration,
    is_stopped: bool,
    pub offered: OfferedTime,
}

struct Followed {
    latest: Sample,
    entry: Entry,
    /// The entries that were started for a new detail alone.
    new_details: u32,
}

impl Recorder {
    /// Call it each second, and when a state changes. A GPU that has no sample is no longer recorded.
    pub fn observe(&mut self, now: Now, samples: Vec<Sample>) {
        if self.is_stopped {
            return;
        }
        let moment = self.advance(now);
        let mut before = std::mem::take(&mut self.gpus);
        for sample in samples {
            let followed = match before.remove(&sample.gpu.id) {
                Some(followed) => self.follow(followed, sample, moment),
                None => Followed { entry: first_entry(&sample, moment), latest: sample, new_details: 0 },
            };
            self.gpus.insert(followed.latest.gpu.id.clone(), followed);
        }
        for (id, gone) in before {
            self.finish(id, gone.entry);
        }
        self.next_save.get_or_insert(now.uptime + FIRST_SAVE_AFTER);
    }

    /// Makes each GPU's entry last until now, and gives that moment.
    fn advance(&mut self, now: Now) -> Millis {
        // A clock from before 1970 has no place in the record.
        let wall = now.wall.as_millisecond().max(0);
        let (last_uptime, last_moment) = self.reached.unwrap_or((now.uptime, wall));
        if self.is_stopped {
            return last_moment;
        }
        let elapsed = now.uptime.saturating_sub(last_uptime).as_millis() as Millis;

        // The uptime stands still while the machine sleeps, so a sleep looks like a step forward.
        let has_stepped = (wall - last_moment - elapsed).abs() >= SMALLEST_STEP;
        let moment = if has_stepped || elapsed >= LONGEST_SILENCE {
            self.jump(last_moment, wall);
            self.last_step = now.uptime;
            wall
        } else {
            self.run_on(last_moment, wall.max(last_moment));
            wall.max(last_moment)
        };
        self.reached = Some((now.uptime, moment));
        moment
    }

    /// Nothing after now is recorded, and a last save is due.
    pub fn stop(&mut self, now: Now) {
        if self.is_stopped {
            return;
        }
        self.advance(now);
        self.is_stopped = true;
        self.next_save = Some(now.uptime);
    }

    pub fn has_a_save_to_finish(&self) -> bool {
        self.being_saved.is_some() || self.next_save.is_some()
    }

    /// A save has been under way for its whole minute.
    pub fn is_stuck(&self, now: Now) -> bool {
        !self.is_stopped && self.being_saved.is_some() && self.minute_is_over(now)
    }

    fn minute_is_over(&self, now: Now) -> bool {
        self.next_save.is_some_and(|time| now.uptime >= time)
    }

    /// All that isn't on the disk. No other follows until it is answered with [`Self::saved`].
    pub fn save_if_due(&mut self, now: Now, keep: Duration) -> Option<Save> {
        let is_crowded = self.unsaved.len() >= MANY_UNSAVED && !self.last_save_failed;
        if self.being_saved.is_some() || !(is_crowded || self.minute_is_over(now)) {
            return None;
        }
        let moment = self.advance(now);
        self.next_save = if self.is_stopped { None } else { Some(now.uptime + SAVE_INTERVAL) };
        if self.gpus.is_empty() && self.unsaved.is_empty() {
            return None;
        }
        self.being_saved = Some(self.unsaved.len());
        let clock_is_settled = now.uptime >= self.last_step + CLOCK_SETTLES_AFTER;
        Some(Save {
            gpus: self.recorded_gpus(),
            finished: self.unsaved.iter().cloned().collect(),
            unfinished: self.unfinished(),
            retention: Retention { now: moment, keep, clock_is_settled },
        })
    }

    /// What a failed save held goes with the next.
    pub fn saved(&mut self, has_succeeded: bool) {
        let count = self.being_saved.take().unwrap_or(0);
        self.last_save_failed = !has_succeeded;
        if has_succeeded {
            self.unsaved.drain(..count);
        }
    }

    /// What a reader of the files lacks to be current.
    pub fn unsaved_lines(&mut self, now: Now) -> String {
        self.advance(now);
        let mut lines = Lines::default();
        lines.add_gpus(&self.recorded_gpus());
        lines.add_entries(&self.unsaved);
        lines.add_entries(&self.unfinished());
        lines.0
    }

    fn recorded_gpus(&self) -> Vec<RecordedGpu> {
        self.gpus.values().map(|followed| followed.latest.gpu.clone()).collect()
    }

    fn unfinished(&self) -> Vec<(String, Entry)> {
        let begun = self.gpus.iter().filter(|(_, followed)| followed.entry.length() > 0);
        begun.map(|(id, followed)| (id.clone(), followed.entry.clone())).collect()
    }

    fn run_on(&mut self, from: Millis, to: Millis) {
        let next_hour = from - from % HOUR + HOUR;
        if to >= next_hour {
            self.lengthen_entries(from, next_hour);
            self.start_entries_anew(next_hour);
            self.lengthen_entries(next_hour, to);
        } else {
            self.lengthen_entries(from, to);
        }
    }

    /// Nothing is recorded for the time that is skipped, so it shows as `stopped`.
    fn jump(&mut self, from: Millis, to: Millis) {
        self.start_entries_anew(to);
        if to < from {
            self.offered.go_back(to, self.gpus.len());
        }
    }

    fn lengthen_entries(&mut self, from: Millis, to: Millis) {
        for Followed { latest, entry, .. } in self.gpus.values_mut() {
            entry.to = to;
            let joules = latest.watts.map(|watts| watts * super::seconds(to - from));
            entry.usage.add(Usage { joules, ..peaks(latest) });
            self.offered.add(entry.state, from, to);
        }
    }

    fn start_entries_anew(&mut self, moment: Millis) {
        let mut gpus = std::mem::take(&mut self.gpus);
        for followed in gpus.values_mut() {
            let next = first_entry(&followed.latest, moment);
            self.replace_entry(followed, next);
            followed.new_details = 0;
        }
        self.gpus = gpus;
    }

    fn follow(&mut self, mut followed: Followed, sample: Sample, moment: Millis) -> Followed {
        let arrivals = sample.arrivals.saturating_sub(followed.latest.arrivals) as u32;
        if arrivals > 0 || (sample.state, sample.reason) != (followed.latest.state, followed.latest.reason) {
            self.replace_entry(&mut followed, Entry { arrivals, ..first_entry(&sample, moment) });
            followed.new_details = 0;
        } else if followed.new_details < MAX_NEW_DETAILS && has_a_new_detail(&followed, &sample) {
            self.replace_entry(&mut followed, first_entry(&sample, moment));
            followed.new_details += 1;
        }
        followed.latest = sample;
        followed
    }

    fn replace_entry(&mut self, followed: &mut Followed, mut next: Entry) {
        // An entry of no length is left out, but an arrival in it still counts.
        if followed.entry.length() == 0 {
            next.arrivals += followed.entry.arrivals;
        }
        let finished = std::mem::replace(&mut followed.entry, next);
        self.finish(followed.latest.gpu.id.clone(), finished);
    }

    fn finish(&mut self, id: String, entry: Entry) {
        if entry.length() == 0 {
            return;
        }
        if self.unsaved.len() >= MAX_UNSAVED {
            self.unsaved.pop_front();
            self.being_saved = self.being_saved.map(|count| count.saturating_sub(1));
        }
        self.unsaved.push_back((id, entry));
    }
}

fn first_entry(sample: &Sample, moment: Millis) -> Entry {
    Entry {
        from: moment,
        to: moment,
        state: sample.state,
        reason: sample.reason.map(str::to_owned),
        detail: sample.detail.as_deref().map(printable),
        who: sample.who.as_deref().map(printable),
        ..Entry::default()
    }
}

fn peaks(sample: &Sample) -> Usage {
    let percent = sample.utilization_percent.map(|percent| percent.round() as u8);
    Usage { peak_utilization_percent: percent, peak_memory_bytes: sample.memory_bytes, joules: None }
}

/// One whose figures move, or that is gone for a moment, is not new.
fn has_a_new_detail(Followed { latest, entry, .. }: &Followed, sample: &Sample) -> bool {
    if sample.who != latest.who {
        return true;
    }
    if sample.detail == latest.detail {
        return false;
    }
    let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let new_words = sample.detail.as_deref().map(|detail| words(&printable(detail)));
    new_words.is_some() && new_words != entry.detail.as_deref().map(words)
}
