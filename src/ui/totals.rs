//! How many GPUs are in each state.

use std::ops::Add;

use ratatui::text::{Line, Span};

use super::{style, units};
use meris_core::status::{GpuReport, GpuState, Status};

/// The GPUs of one host or of many. A GPU that is down counts as that alone.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// All but those that are passed over.
    pub gpus: usize,
    pub offered: usize,
    /// In a dry run.
    pub would_be_offered: usize,
    pub busy: usize,
    pub withheld: usize,
    pub offline: usize,
    pub down: usize,
    /// Unknown if no agent counts it.
    pub seconds_offered: Option<f64>,
    pub seconds_dry_run: Option<f64>,
}

impl Totals {
    pub fn of<'a>(statuses: impl IntoIterator<Item = &'a Status>) -> Self {
        let mut totals = Self::default();
        for gpu in statuses.into_iter().flat_map(|status| &status.gpus) {
            totals.count(gpu);
        }
        totals
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            gpus: self.gpus + other.gpus,
            offered: self.offered + other.offered,
            would_be_offered: self.would_be_offered + other.would_be_offered,
            busy: self.busy + other.busy,
            withheld: self.withheld + other.withheld,
            offline: self.offline + other.offline,
            down: self.down + other.down,
            seconds_offered: sum(self.seconds_offered, other.seconds_offered),
            seconds_dry_run: sum(self.seconds_dry_run, other.seconds_dry_run),
        }
    }

    fn count(&mut self, gpu: &GpuReport) {
        self.seconds_offered = sum(self.seconds_offered, gpu.seconds_in(GpuState::Offered));
        self.seconds_dry_run = sum(self.seconds_dry_run, gpu.seconds_in(GpuState::DryRun));
        if gpu.is_left_out() {
            return;
        }
        self.gpus += 1;
        if gpu.is_down() {
            self.down += 1;
            return;
        }
        match gpu.state.known() {
            Some(GpuState::Offered) => self.offered += 1,
            Some(GpuState::DryRun) => self.would_be_offered += 1,
            Some(GpuState::Busy) => self.busy += 1,
            Some(GpuState::Withheld) => self.withheld += 1,
            Some(GpuState::Offline) => self.offline += 1,
            _ => {}
        }
    }

    /// `3/4`, or `(3)/4` for what a dry run would offer.
    pub fn fraction(&self) -> String {
        match self.would_be_offered {
            0 => format!("{}/{}", self.offered, self.gpus),
            count => format!("({count})/{}", self.gpus),
        }
    }

    /// `47.5 GPU-hours offered`, and what dry runs would have offered.
    pub fn hours(&self) -> Option<String> {
        let offered = format!("{} GPU-hours offered", units::hours(Some(self.seconds_offered?)));
        match self.seconds_dry_run.filter(|seconds| *seconds > 0.0) {
            Some(seconds) => Some(format!("{offered}, and {} in dry runs,", units::hours(Some(seconds)))),
            None => Some(offered),
        }
    }

    /// `1 of 4 GPUs offered, 2 busy, 1 down`
    pub fn line(&self) -> Line<'static> {
        if self.gpus == 0 {
            return "no GPU to offer".into();
        }
        let mut line = Line::from(format!("{} of {} offered", self.offered, units::count(self.gpus, "GPU")));
        let others = [
            (self.would_be_offered, "would be", style::GOOD),
            (self.busy, "busy", style::NOTICE),
            (self.withheld, "withheld", style::WITHHELD),
            (self.offline, "offline", style::BAD),
            (self.down, "down", style::BAD),
        ];
        for (count, state, style) in others {
            if count > 0 {
                line.push_span(", ");
                line.push_span(Span::styled(format!("{count} {state}"), style));
            }
        }
        line
    }
}

/// Of those that are known.
fn sum(first: Option<f64>, second: Option<f64>) -> Option<f64> {
    first.into_iter().chain(second).reduce(f64::add)
}
