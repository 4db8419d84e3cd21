//! The metrics of each GPU's latest reading. A new reading is one more row here.

use telemetry_backends::{Reading, Throttle};

use super::series::{Family, family, ratio};
use meris_core::status::GpuReport;

const HERTZ_PER_MHZ: f64 = 1e6;

fn read<T>(gpu: &GpuReport, field: fn(&Reading) -> Option<T>) -> Option<T> {
    gpu.reading.as_ref().and_then(field)
}

fn hertz(mhz: Option<f64>) -> Option<f64> {
    mhz.map(|mhz| mhz * HERTZ_PER_MHZ)
}

/// Known only where the driver says what it has reserved.
fn free_memory(gpu: &GpuReport) -> Option<u64> {
    let reading = gpu.reading.as_ref()?;
    let taken = reading.memory_used_bytes?.saturating_add(reading.memory_reserved_bytes?);
    Some(gpu.memory_total_bytes?.saturating_sub(taken))
}

pub const READINGS: &[Family<GpuReport>] = &[
    family("meris_gpu_utilization_ratio", "Compute load.", |gpu, out| {
        out.add(ratio(read(gpu, |reading| if reading.asleep { Some(0.0) } else { reading.compute_percent })));
    }),
    family("meris_gpu_encoder_utilization_ratio", "Video encoder load.", |gpu, out| {
        out.add(ratio(read(gpu, |reading| reading.encoder_percent)));
    }),
    family("meris_gpu_decoder_utilization_ratio", "Video decoder load.", |gpu, out| {
        out.add(ratio(read(gpu, |reading| reading.decoder_percent)));
    }),
    family("meris_gpu_memory_bandwidth_ratio", "The share of time in which memory is read or written.", |gpu, out| {
        out.add(ratio(read(gpu, |reading| reading.memory_percent)));
    }),
    family("meris_gpu_memory_used_bytes", "Memory in use.", |gpu, out| {
        out.add(read(gpu, |reading| reading.memory_used_bytes));
    }),
    family("meris_gpu_memory_reserved_bytes", "Memory that the driver keeps for itself.", |gpu, out| {
        out.add(read(gpu, |reading| reading.memory_reserved_bytes));
    }),
    family("meris_gpu_memory_free_bytes", "Memory that is neither used nor reserved.", |gpu, out| {
        out.add(free_memory(gpu));
    }),
    family("meris_gpu_memory_total_bytes", "Memory size.", |gpu, out| out.add(gpu.memory_total_bytes)),
    family("meris_gpu_temperature_celsius", "The edge sensor, else the junction.", |gpu, out| {
        out.add(read(gpu, |reading| reading.temperature_celsius));
    }),
    family("meris_gpu_memory_temperature_celsius", "The memory's sensor.", |gpu, out| {
        out.add(read(gpu, |reading| reading.memory_temperature_celsius));
    }),
    family("meris_gpu_fan_speed_ratio", "The first fan's speed, which may pass 1.", |gpu, out| {
        out.add(ratio(read(gpu, |reading| reading.fan_percent)));
    }),
    family("meris_gpu_power_watts", "Power draw.", |gpu, out| out.add(read(gpu, |reading| reading.power_watts))),
    family("meris_gpu_power_limit_watts", "The enforced power limit.", |gpu, out| {
        out.add(read(gpu, |reading| reading.power_limit_watts));
    }),
    family("meris_gpu_energy_joules_total", "Energy used.", |gpu, out| {
        out.add(read(gpu, |reading| reading.energy_joules));
    }),
    family("meris_gpu_clock_hertz", "Clock frequency.", |gpu, out| {
        out.add_with(&[("clock", "core")], hertz(read(gpu, |reading| reading.core_clock_mhz)));
        out.add_with(&[("clock", "memory")], hertz(read(gpu, |reading| reading.memory_clock_mhz)));
    }),
    family("meris_gpu_throttled", "Whether this holds the GPU's clocks down.", |gpu, out| {
        let Some(active) = read(gpu, |reading| reading.throttled.clone()) else { return };
        for reason in Throttle::ALL {
            out.add_with(&[("reason", reason.name())], active.contains(reason));
        }
    }),
    family("meris_gpu_pcie_link_generation", "The PCIe link's present generation.", |gpu, out| {
        out.add(read(gpu, |reading| reading.pcie_generation));
    }),
    family("meris_gpu_pcie_link_width", "The PCIe link's present lanes.", |gpu, out| {
        out.add(read(gpu, |reading| reading.pcie_width));
    }),
    family("meris_gpu_pcie_link_max_width", "The most lanes that the PCIe link can have.", |gpu, out| {
        out.add(read(gpu, |reading| reading.pcie_max_width));
    }),
    family("meris_gpu_pcie_replays_total", "PCIe packets sent again.", |gpu, out| {
        out.add(read(gpu, |reading| reading.pcie_replays));
    }),
    family("meris_gpu_pcie_bytes_total", "PCIe traffic.", |gpu, out| {
        out.add_with(&[("direction", "rx")], read(gpu, |reading| reading.pcie_rx_bytes));
        out.add_with(&[("direction", "tx")], read(gpu, |reading| reading.pcie_tx_bytes));
    }),
    family("meris_gpu_nvlink_bytes_total", "NVLink traffic, over all links.", |gpu, out| {
        out.add_with(&[("direction", "rx")], read(gpu, |reading| reading.nvlink_rx_bytes));
        out.add_with(&[("direction", "tx")], read(gpu, |reading| reading.nvlink_tx_bytes));
    }),
    family("meris_gpu_ecc_errors_total", "ECC errors since the driver loaded.", |gpu, out| {
        out.add_with(&[("kind", "corrected")], read(gpu, |reading| reading.ecc_corrected));
        out.add_with(&[("kind", "uncorrected")], read(gpu, |reading| reading.ecc_uncorrected));
    }),
    family("meris_gpu_remapped_rows_total", "Memory rows replaced after errors.", |gpu, out| {
        out.add_with(&[("kind", "corrected")], read(gpu, |reading| reading.remapped_rows_corrected));
        out.add_with(&[("kind", "uncorrected")], read(gpu, |reading| reading.remapped_rows_uncorrected));
    }),
    family("meris_gpu_needs_reset", "Whether the driver says that the GPU needs a reset.", |gpu, out| {
        out.add(read(gpu, |reading| reading.needs_reset.as_ref().map(|why| !why.is_empty())));
    }),
    family("meris_gpu_processes", "Processes that use the GPU.", |gpu, out| {
        out.add(gpu.process_count);
    }),
];
