//! `gpus`: a table of the GPUs, then all that is known of each, then the backends.

use ratatui::text::Span;

use super::page::{Layout, Page};
use super::table::Column::{Left, Right};
use super::table::Table;
use crate::ui::{explain, lines, style, units};
use meris_core::status::{BackendReport, GpuReport, GpuState, Status};
use telemetry_backends::Reading;

const LABEL_WIDTH: usize = 10;
const JOULES_PER_KWH: f64 = 3.6e6;
const UNKNOWN_FIELDS_SHOWN: usize = 8;

pub fn render(status: &Status, layout: Layout) -> String {
    let mut page = Page::new(layout);
    if status.gpus.is_empty() {
        page.paragraph("No GPU was found.");
    }
    add_overview(&mut page, &status.gpus);
    for gpu in &status.gpus {
        add_gpu(&mut page, gpu);
    }
    page.gap();
    add_backends(&mut page, &status.backends);
    page.finish()
}

fn add_overview(page: &mut Page, gpus: &[GpuReport]) {
    let columns =
        [Right("#"), Left("NAME"), Right("LOAD"), Right("MEMORY"), Right("TEMP"), Right("POWER"), Left("STATE")];
    let mut table = Table::new(columns, "");
    for gpu in gpus {
        let reading = &gpu.reading.clone().unwrap_or_default();
        let cells = [
            gpu.index.to_string().into(),
            gpu.name.clone().into(),
            units::figure(reading.compute_percent, "%").into(),
            units::memory(reading.memory_used_bytes, gpu.memory_total_bytes).into(),
            units::figure(reading.temperature_celsius, " °C").into(),
            units::power(reading.power_watts, reading.power_limit_watts).into(),
            state(gpu),
        ];
        table.row(cells, Vec::new());
    }
    table.add_to(page);
}

/// `gpus` asks no agent, so it can't know whether a GPU is offered.
fn state(gpu: &GpuReport) -> Span<'static> {
    if gpu.state == GpuState::Released {
        return Span::styled("released", style::ACCENT);
    }
    if gpu.is_down() {
        return Span::styled("down", style::BAD);
    }
    if gpu.state == GpuState::Withheld {
        return Span::styled("withheld", style::WITHHELD);
    }
    if !gpu.lent {
        return Span::styled("not lent", style::FAINT);
    }
    if gpu.busy == Some(true) {
        return Span::styled("busy", style::NOTICE);
    }
    let is_asleep = gpu.reading.as_ref().is_some_and(|reading| reading.asleep);
    Span::styled(if is_asleep { "asleep" } else { "idle" }, style::GOOD)
}

fn add_gpu(page: &mut Page, gpu: &GpuReport) {
    let reading = &gpu.reading.clone().unwrap_or_default();
    let facts = [
        ("not lent", gpu.not_lent_reason.clone().unwrap_or_default()),
        ("busy", explain::why_busy(gpu).into()),
        ("held by", explain::holders(gpu).unwrap_or_default()),
        ("id", gpu.id.clone()),
        ("device", device(gpu)),
        ("rules", rules(gpu)),
        ("load", load(reading)),
        ("memory", memory(reading, gpu.memory_total_bytes)),
        ("clocks", clocks(reading)),
        ("cooling", cooling(reading)),
        ("energy", list([reading.energy_joules.map(|joules| format!("{:.2} kWh", joules / JOULES_PER_KWH))])),
        ("PCIe", pcie(reading)),
        ("NVLink", list([size(reading.nvlink_rx_bytes, "received"), size(reading.nvlink_tx_bytes, "sent")])),
        ("ECC", errors(reading.ecc_corrected, reading.ecc_uncorrected, "errors")),
        ("remapped", errors(reading.remapped_rows_corrected, reading.remapped_rows_uncorrected, "rows")),
    ];
    let problems = reading_problems(gpu).into_iter().map(|problem| ("note", problem));
    page.gap();
    page.paragraph(Span::styled(format!("GPU {}: {}", gpu.index, gpu.name), style::STRONG));
    for (label, text) in facts.into_iter().chain(problems) {
        if !text.is_empty() {
            let label = lines::align_left(Span::styled(format!("{label}:"), style::FAINT), LABEL_WIDTH);
            page.labelled(lines::indent(2, label), text);
        }
    }
}

fn rules(gpu: &GpuReport) -> String {
    if gpu.rules.is_empty() {
        return String::new();
    }
    format!("{} of gpus.rules, which `meris-agent check` shows", units::ranges(&gpu.rules))
}

fn device(gpu: &GpuReport) -> String {
    list([
        gpu.pci.as_ref().map(|pci| format!("PCI {pci}")),
        gpu.driver.as_ref().map(|driver| format!("driver {driver}")),
        gpu.backend.as_ref().map(|backend| format!("backend {backend}")),
    ])
}

fn load(reading: &Reading) -> String {
    list([
        named("compute", reading.compute_percent, "%"),
        named("memory bandwidth", reading.memory_percent, "%"),
        named("encoder", reading.encoder_percent, "%"),
        named("decoder", reading.decoder_percent, "%"),
    ])
}

fn memory(reading: &Reading, total_bytes: Option<u64>) -> String {
    list([
        size(reading.memory_used_bytes, "in use"),
        size(reading.memory_reserved_bytes, "reserved"),
        size(total_bytes, "in all"),
    ])
}

fn clocks(reading: &Reading) -> String {
    let reasons: Vec<&str> = reading.throttled.iter().flatten().map(|reason| reason.name()).collect();
    let throttled = match reasons.as_slice() {
        [] => None,
        reasons => Some(format!("throttled by {}", reasons.join(" and "))),
    };
    list([named("core", reading.core_clock_mhz, " MHz"), named("memory", reading.memory_clock_mhz, " MHz"), throttled])
}

fn cooling(reading: &Reading) -> String {
    list([
        named("core", reading.temperature_celsius, " °C"),
        named("memory", reading.memory_temperature_celsius, " °C"),
        named("fan", reading.fan_percent, "%"),
    ])
}

fn pcie(reading: &Reading) -> String {
    let width = reading.pcie_width.map(|width| match reading.pcie_max_width {
        Some(most) if most > width => format!("x{width} of x{most}"),
        _ => format!("x{width}"),
    });
    list([
        reading.pcie_generation.map(|generation| format!("gen {generation}")),
        width,
        size(reading.pcie_rx_bytes, "received"),
        size(reading.pcie_tx_bytes, "sent"),
        reading.pcie_replays.map(|replays| units::count(replays as usize, "replay")),
    ])
}

fn errors(corrected: Option<u64>, uncorrected: Option<u64>, noun: &str) -> String {
    list([
        corrected.map(|count| format!("{count} corrected {noun}")),
        uncorrected.map(|count| format!("{count} uncorrected {noun}")),
    ])
}

fn named(name: &str, value: Option<f64>, unit: &str) -> Option<String> {
    value.map(|value| format!("{name} {value:.0}{unit}"))
}

fn size(bytes: Option<u64>, what: &str) -> Option<String> {
    bytes.map(|bytes| format!("{} {what}", units::bytes(bytes)))
}

/// Those that are known.
fn list<const PARTS: usize>(parts: [Option<String>; PARTS]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What is wrong with the GPU, or can't be read of it.
pub(super) fn reading_problems(gpu: &GpuReport) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(why) = explain::why_it_needs_a_reset(gpu) {
        notes.push(format!("needs a reset: {why}"));
    }
    for (backend, problem) in &gpu.problems {
        // sysfs sees every GPU and can read only some. That is no problem where another backend reads this one.
        let is_expected =
            backend == "sysfs" && !gpu.is_down() && gpu.backend.as_ref().is_some_and(|used| used != backend);
        if !is_expected && Some(problem) != gpu.not_lent_reason.as_ref() {
            notes.push(format!("not read through {backend}: {problem}"));
        }
    }
    for (field, reason) in gpu.reading.iter().flat_map(|reading| &reading.unknown).take(UNKNOWN_FIELDS_SHOWN) {
        notes.push(format!("{field} is unknown: {reason}"));
    }
    notes
}

pub(super) fn add_backends(page: &mut Page, backends: &[BackendReport]) {
    for backend in backends {
        page.paragraph(format!("{}: {}", backend.name, backend.detail));
        for (key, problem) in &backend.unidentified {
            page.paragraph(format!("{}: GPU \"{key}\": {problem}", backend.name));
        }
    }
}
