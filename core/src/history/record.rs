//! The stored lines, put in order for a question.

use std::collections::BTreeMap;

use super::spans::{GpuHistory, History};
use super::{Entry, Line, Millis, RecordedGpu};

/// The part of the record that a question needs.
pub struct Record {
    from: Millis,
    to: Millis,
    gpus: BTreeMap<String, Track>,
    gpu_lines: usize,
}

/// One GPU's part.
#[derive(Default)]
struct Track {
    gpu: RecordedGpu,
    /// The number of the last line that named it, among those that name a GPU.
    last_named: usize,
    began_before_the_range: bool,
    /// In order, and none overlaps another.
    entries: Vec<Entry>,
}

impl Record {
    pub fn between(from: Millis, to: Millis) -> Self {
        Self { from, to, gpus: BTreeMap::new(), gpu_lines: 0 }
    }

    /// Give it the lines in the order that they were written in.
    pub fn add(&mut self, line: Line) {
        match line {
            Line::Gpu(gpu) => {
                self.gpu_lines += 1;
                let number = self.gpu_lines;
                let track = self.track(&gpu.id);
                track.last_named = number;
                track.gpu = gpu;
            }
            Line::Entry(id, entry) => {
                let (from, to) = (self.from, self.to);
                let track = self.track(id);
                track.began_before_the_range |= entry.from < from;
                if let Some(entry) = entry.cut(from, to) {
                    track.insert(entry);
                }
            }
        }
    }

    /// For a GPU that is named in a file from before the range, whose entries need not be read.
    pub fn add_earlier(&mut self, gpu: RecordedGpu) {
        self.track(&gpu.id).began_before_the_range = true;
        self.add(Line::Gpu(gpu));
    }

    pub fn range(&self) -> (Millis, Millis) {
        (self.from, self.to)
    }

    /// Those that were named last come last.
    pub fn gpus(&self) -> impl Iterator<Item = &RecordedGpu> {
        let mut tracks: Vec<_> = self.gpus.values().collect();
        tracks.sort_by_key(|track| track.last_named);
        tracks.into_iter().map(|track| &track.gpu)
    }

    pub fn keep_only(&mut self, ids: &[String]) {
        self.gpus.retain(|id, _| ids.contains(id));
    }

    pub fn history(self) -> History {
        let (from, to) = self.range();
        let mut gpus = Vec::new();
        for track in self.gpus.into_values() {
            let first_record = track.entries.first().map_or(to, |entry| entry.from);
            let start = if track.began_before_the_range { from } else { first_record };
            gpus.push(GpuHistory::of(track.gpu, track.entries, start, to));
        }
        History::of(from, to, gpus)
    }

    /// Each GPU's whole span at `moment`, with the detail that it had then.
    pub fn at(self, moment: Millis) -> History {
        // The last span has no moment after it, so the very end counts as part of it.
        let inside = moment.min(self.to - 1);
        let mut gpus = Vec::new();
        for mut track in self.gpus.into_values() {
            let Some((from, to)) = track.span_around(inside, self.to) else { continue };
            track.entries.retain(|entry| from <= entry.from && entry.to <= to);
            let detail = track.entries.iter().find(|entry| entry.to > inside).and_then(|entry| entry.detail.clone());
            let mut gpu = GpuHistory::of(track.gpu, track.entries, from, to);
            if let (Some(span), Some(_)) = (gpu.spans.first_mut(), &detail) {
                span.detail = detail;
            }
            gpus.push(gpu);
        }
        History::of(moment, moment, gpus)
    }

    fn track(&mut self, id: &str) -> &mut Track {
        let unnamed = || Track { gpu: RecordedGpu { id: id.to_owned(), ..RecordedGpu::default() }, ..Track::default() };
        self.gpus.entry(id.to_owned()).or_insert_with(unnamed)
    }
}

impl Track {
    /// A later entry replaces what it overlaps. So an hour that a step of the clock repeats counts once, and so does a
    /// line that was written twice.
    fn insert(&mut self, entry: Entry) {
        if self.entries.last().is_none_or(|last| last.to <= entry.from) {
            self.entries.push(entry);
            return;
        }
        let first = self.entries.partition_point(|old| old.to <= entry.from);
        let end = self.entries.partition_point(|old| old.from < entry.to);
        let overlapped = &self.entries[first..end];
        let before = overlapped.first().and_then(|old| old.clone().cut(old.from, entry.from));
        let after = overlapped.last().and_then(|old| old.clone().cut(entry.to, old.to));
        self.entries.splice(first..end, [before, Some(entry), after].into_iter().flatten());
    }

    /// The start and the end of the span that holds `moment`. `None` before the GPU's first record.
    fn span_around(&self, moment: Millis, now: Millis) -> Option<(Millis, Millis)> {
        let begun = self.entries.partition_point(|entry| entry.from <= moment);
        let latest = self.entries[..begun].last()?;
        if latest.to <= moment {
            let next_start = self.entries.get(begun).map_or(now, |next| next.from);
            return Some((latest.to, next_start));
        }
        let is_one_span = |a: &Entry, b: &Entry| a.to == b.from && a.state == b.state && a.reason == b.reason;
        let mut spans = self.entries.chunk_by(is_one_span).map(|run| (run[0].from, run[run.len() - 1].to));
        spans.find(|(_, to)| *to > moment)
    }
}
