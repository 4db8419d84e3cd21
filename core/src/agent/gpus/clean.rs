//! Cuts and cleans what a backend or plugin says, so that it is safe to keep, to sum and to show.

use std::path::Path;

use telemetry_types::{Description, Reading, Throttle};

use crate::text::printable;

const MIN_MEMORY_BYTES: u64 = 1 << 20;
/// A petabyte. Sizes are summed, so an absurd one must not get in.
const MAX_MEMORY_BYTES: u64 = 1 << 50;
const MAX_DEVICE_FILES: usize = 16;
const MAX_PATH_BYTES: usize = 256;
const MAX_UNKNOWN_FIELDS: usize = 16;
const MAX_FIELD_NAME_BYTES: usize = 64;
const MAX_XIDS_PER_READING: usize = 256;

/// Also settles the GPU's size.
pub fn description(mut gpu: Description, host_memory_bytes: u64) -> Description {
    gpu.name = printable(&gpu.name);
    gpu.vendor = printable(&gpu.vendor).to_ascii_lowercase();
    gpu.uuid = gpu.uuid.as_deref().map(printable);
    gpu.driver = gpu.driver.as_deref().map(printable);
    gpu.unreadable = gpu.unreadable.as_deref().map(printable);

    gpu.device_files.retain(|path| is_plain(path));
    gpu.device_files.truncate(MAX_DEVICE_FILES);
    gpu.device_files.shrink_to_fit();

    let size = if gpu.shares_system_memory { Some(host_memory_bytes) } else { gpu.memory_total_bytes };
    gpu.memory_total_bytes = size.filter(|bytes| (MIN_MEMORY_BYTES..=MAX_MEMORY_BYTES).contains(bytes));
    if gpu.memory_total_bytes.is_none() && gpu.unreadable.is_none() {
        gpu.unreadable = Some("its memory size is unknown".into());
    }
    gpu
}

/// A path that had to be cut or cleaned would name another file, so such a one is dropped.
fn is_plain(path: &Path) -> bool {
    path.to_str().is_some_and(|text| text.len() <= MAX_PATH_BYTES && printable(text) == text)
}

pub fn reading(mut reading: Reading, memory_total_bytes: Option<u64>) -> Reading {
    let named = reading.unknown.iter().filter(|(field, _)| field.len() <= MAX_FIELD_NAME_BYTES);
    let kept = named.take(MAX_UNKNOWN_FIELDS);
    reading.unknown = kept.map(|(field, reason)| (printable(field), printable(reason))).collect();

    if let Some(given) = &reading.throttled {
        reading.throttled = Some(Throttle::ALL.iter().copied().filter(|reason| given.contains(reason)).collect());
    }
    reading.xids.truncate(MAX_XIDS_PER_READING);

    // This also limits the processes.
    reading.drop_impossible(memory_total_bytes);
    reading.needs_reset = reading.needs_reset.as_deref().map(printable);
    reading.cannot_compute = reading.cannot_compute.as_deref().map(printable);
    reading
}

#[cfg(test)]
mod tests {
    use telemetry_types::GpuProcess;

    use super::*;
    use crate::testing::gpu;

    #[test]
    fn every_text_and_list_of_a_reading_is_cut_and_cleaned() {
        let text = format!("\x1b[2J mw_secret {}", "x".repeat(100_000));
        let mut huge = Reading {
            unknown: (0..1000).map(|field| (format!("\n{field}"), text.clone())).collect(),
            ..Reading::default()
        };
        huge.unknown.insert(format!("\0{text}"), "its name is too long".into());
        huge.throttled = Some([Throttle::Other, Throttle::Thermal].repeat(50_000));
        huge.xids = (0..50_000).collect();
        huge.needs_reset = Some(text);
        huge.processes = Some((0..20_000).map(|pid| GpuProcess::new(pid, None)).collect());

        let kept = reading(huge, None);

        assert_eq!(kept.throttled, Some(vec![Throttle::Thermal, Throttle::Other]));
        assert_eq!((kept.unknown.len(), kept.xids.len()), (16, 256));
        let json = serde_json::to_string(&kept).unwrap();
        assert!(json.len() < 24 << 10, "{} bytes", json.len());
        assert!(!json.contains('\\') && !json.contains("secret"), "{json}");
    }

    #[test]
    fn device_files_that_are_too_long_or_not_plain_are_dropped() {
        let mut odd = gpu(1);
        odd.device_files = vec!["x".repeat(300).into(), "/dev/\x1b[2J".into()];
        odd.device_files.extend((0..10_000).map(|minor| format!("/dev/nvidia{minor}").into()));

        let files = description(odd, 0).device_files;

        assert_eq!((files[0].to_str(), files.capacity()), (Some("/dev/nvidia0"), 16));
    }
}
