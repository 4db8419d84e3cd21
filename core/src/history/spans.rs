//! What `history` shows. The names of the fields are public, as its JSON.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::{Entry, Millis, RecordedGpu, Usage, seconds, timestamp};
use crate::status::GpuState;
use crate::text::on_one_line;

#[derive(Debug, Serialize)]
pub struct History {
    #[serde(serialize_with = "as_timestamp")]
    pub from: Millis,
    #[serde(serialize_with = "as_timestamp")]
    pub to: Millis,
    pub gpus: Vec<GpuHistory>,
}

#[derive(Debug, Default, Serialize)]
pub struct GpuHistory {
    pub id: String,
    pub index: usize,
    pub name: String,
    /// How often its owner took it back while it was on offer.
    pub arrivals: u64,
    /// The same by who it was, or else by the reason.
    pub arrivals_by: BTreeMap<String, u64>,
    pub seconds_by_state: BTreeMap<State, f64>,
    pub joules_by_state: BTreeMap<State, f64>,
    /// In order, with no gap and no overlap. Neighbours differ in state or reason.
    pub spans: Vec<Span>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Span {
    #[serde(serialize_with = "as_timestamp")]
    pub from: Millis,
    #[serde(serialize_with = "as_timestamp")]
    pub to: Millis,
    pub state: State,
    pub reason: Option<String>,
    pub detail: Option<String>,
    pub peak_utilization_percent: Option<u8>,
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// No agent ran, or the machine slept.
    Stopped,
    Gpu(GpuState),
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::Gpu(state) => state.name(),
        }
    }

    /// It was offered, or would have been but for a dry run.
    pub fn is_on_offer(self) -> bool {
        matches!(self, Self::Gpu(GpuState::Offered | GpuState::DryRun))
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

fn as_timestamp<S: Serializer>(moment: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    timestamp(*moment).serialize(serializer)
}

impl History {
    /// Leaves out the GPUs that had no record yet.
    pub(super) fn of(from: Millis, to: Millis, mut gpus: Vec<GpuHistory>) -> Self {
        gpus.retain(|gpu| !gpu.spans.is_empty());
        gpus.sort_by_key(|gpu| gpu.index);
        Self { from, to, gpus }
    }

    /// Takes out all that may name a program, a user or a pod.
    pub fn forget_who(&mut self) {
        for gpu in &mut self.gpus {
            gpu.arrivals_by.clear();
            for span in &mut gpu.spans {
                span.detail = None;
            }
        }
    }
}

impl Span {
    pub fn length(&self) -> Millis {
        self.to - self.from
    }

    fn new(from: Millis, to: Millis, state: State, reason: Option<String>) -> Self {
        Self { from, to, state, reason, detail: None, peak_utilization_percent: None, peak_memory_bytes: None }
    }
}

impl GpuHistory {
    /// `entries` are in order, between `from` and `to`. The time that they leave out is `stopped`.
    pub(super) fn of(gpu: RecordedGpu, entries: Vec<Entry>, from: Millis, to: Millis) -> Self {
        let mut history =
            Self { id: on_one_line(&gpu.id), index: gpu.index, name: on_one_line(&gpu.name), ..Self::default() };
        let mut reached = from;
        let mut detail_held_for = 0;
        for entry in entries {
            history.add_stop(reached, entry.from);
            reached = entry.to;
            history.add_totals(&entry);
            history.add_to_spans(entry, &mut detail_held_for);
        }
        history.add_stop(reached, to);

        for span in &history.spans {
            *history.seconds_by_state.entry(span.state).or_default() += seconds(span.length());
        }
        // Adding fractions up leaves noise in the last digits.
        for sum in history.seconds_by_state.values_mut().chain(history.joules_by_state.values_mut()) {
            *sum = (*sum * 1000.0).round() / 1000.0;
        }
        history
    }

    fn add_stop(&mut self, from: Millis, to: Millis) {
        if from < to {
            self.spans.push(Span::new(from, to, State::Stopped, None));
        }
    }

    fn add_totals(&mut self, entry: &Entry) {
        if let Some(joules) = entry.usage.joules {
            *self.joules_by_state.entry(State::Gpu(entry.state)).or_default() += joules;
        }
        if entry.arrivals > 0 {
            let who = entry.who.as_deref().or(entry.reason.as_deref()).unwrap_or(entry.state.name());
            *self.arrivals_by.entry(on_one_line(who)).or_default() += u64::from(entry.arrivals);
            self.arrivals += u64::from(entry.arrivals);
        }
    }

    /// A span of several entries gets the detail of the longest that has one.
    fn add_to_spans(&mut self, entry: Entry, detail_held_for: &mut Millis) {
        let length = entry.length();
        let state = State::Gpu(entry.state);
        let reason = entry.reason.as_deref().map(on_one_line);
        if self.spans.last().is_none_or(|last| last.state != state || last.reason != reason) {
            self.spans.push(Span::new(entry.from, entry.to, state, reason));
            *detail_held_for = 0;
        }
        let Some(span) = self.spans.last_mut() else { return };
        let Usage { peak_utilization_percent, peak_memory_bytes, .. } = entry.usage;
        span.to = entry.to;
        span.peak_utilization_percent = span.peak_utilization_percent.max(peak_utilization_percent);
        span.peak_memory_bytes = span.peak_memory_bytes.max(peak_memory_bytes);
        if let Some(detail) = entry.detail.filter(|_| length > *detail_held_for) {
            span.detail = Some(on_one_line(&detail));
            *detail_held_for = length;
        }
    }
}
