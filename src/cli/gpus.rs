use std::fmt::Write;

use serde_json::json;
use telemetry_backends::Reading;

use super::args::Format;
use super::output::{self, figure};
use super::{Outcome, success_if};
use crate::observe::cards::{BackendReport, GpuReport};
use crate::process;
use crate::settings::Config;
use crate::store::Folder;
use crate::text::printable;

pub async fn run(config: Config, format: Format) -> Outcome {
    let state = Folder::at(&config.state_dir).load().unwrap_or_else(|error| {
        output::warn(format_args!("{error} (so released and absent cards are not known here)"));
        Default::default()
    });
    let survey = process::survey(&config, &state).await?;
    let (gpus, backends) = (GpuReport::all(&survey.inventory, survey.time), BackendReport::all(&survey.inventory, &[]));
    output::either(format.json, &json!({"gpus": gpus, "backends": backends}), describe(&gpus, &backends))?;
    success_if(true)
}

/// A table of the cards, then what is wrong or unknown about each, then the back ends.
pub fn describe(gpus: &[GpuReport], backends: &[BackendReport]) -> String {
    let header = ["#", "ID", "PCI", "NAME", "BACK END", "LOAD", "MEMORY (MiB)", "TEMP", "POWER", "STATE"];
    let mut text =
        if gpus.is_empty() { "No GPU was found.".into() } else { output::table(header, gpus.iter().map(row)) };
    let mut notes = String::new();
    for gpu in gpus {
        let not_lent = gpu.not_lent_reason.iter().map(|reason| format!("not lent: {reason}"));
        let busy = gpu.busy_reason.iter().map(|reason| format!("busy: {reason}"));
        let others = gpu.problems.iter().filter(|(_, problem)| Some(*problem) != gpu.not_lent_reason.as_ref());
        let others = others.map(|(backend, problem)| format!("not read through {backend}: {problem}"));
        let unknown = gpu.reading.iter().flat_map(|reading| &reading.unknown).take(8);
        let unknown = unknown.map(|(field, reason)| printable(&format!("{field} is unknown: {reason}")));
        for note in not_lent.chain(busy).chain(others).chain(unknown) {
            let _ = write!(notes, "\ncard {}: {note}", gpu.index);
        }
    }
    if !notes.is_empty() {
        let _ = write!(text, "\n{notes}");
    }
    text.push('\n');
    for backend in backends {
        let _ = write!(text, "\n{}: {}", backend.name, backend.detail);
        for (key, problem) in &backend.unidentified {
            let _ = write!(text, "\n{}: card {key:?}: {problem}", backend.name);
        }
    }
    text
}

fn row(gpu: &GpuReport) -> [String; 10] {
    let read = |field: fn(&Reading) -> Option<f64>, unit| figure(gpu.reading.as_ref().and_then(field), unit);
    let mib = |bytes: Option<u64>| figure(bytes.map(|bytes| (bytes >> 20) as f64), "");
    let state = match gpu {
        GpuReport { released: true, .. } => "released",
        GpuReport { up: false, monitored: true, .. } => "down",
        GpuReport { lent: false, .. } => "not lent",
        GpuReport { busy: Some(true), .. } => "busy",
        GpuReport { reading: Some(reading), .. } if reading.asleep => "asleep",
        _ => "idle",
    };
    [
        gpu.index.to_string(),
        gpu.id.clone(),
        gpu.pci.map(String::from).unwrap_or_default(),
        gpu.name.clone(),
        gpu.backend.clone().unwrap_or_default(),
        read(|reading| reading.compute_percent, "%"),
        format!(
            "{} / {}",
            mib(gpu.reading.as_ref().and_then(|reading| reading.memory_used_bytes)),
            mib(gpu.memory_total_bytes)
        ),
        read(|reading| reading.temperature_celsius, " °C"),
        read(|reading| reading.power_watts, " W"),
        state.into(),
    ]
}
