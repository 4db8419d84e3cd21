//! Figures in words. An unknown one is a question mark.

use std::time::Duration;

const GIB: f64 = (1 << 30) as f64;
const UNKNOWN: &str = "?";

/// A whole number and its unit.
pub fn figure(value: Option<f64>, unit: &str) -> String {
    match value {
        Some(value) => format!("{value:.0}{unit}"),
        None => UNKNOWN.into(),
    }
}

pub fn bytes(bytes: u64) -> String {
    let mut size = bytes as f64;
    for unit in ["B", "KiB", "MiB"] {
        if size < 1024.0 {
            return format!("{size:.0} {unit}");
        }
        size /= 1024.0;
    }
    if size < 1024.0 { format!("{size:.1} GiB") } else { format!("{:.1} TiB", size / 1024.0) }
}

/// `20.1 GiB`, so that a column has one unit.
pub fn gibibytes(bytes: Option<u64>) -> String {
    bytes.map_or(UNKNOWN.into(), |bytes| format!("{:.1} GiB", bytes as f64 / GIB))
}

/// `20.1/24.0 GiB`
pub fn memory(used_bytes: Option<u64>, total_bytes: Option<u64>) -> String {
    let gib = |bytes: Option<u64>| bytes.map_or(UNKNOWN.into(), |bytes| format!("{:.1}", bytes as f64 / GIB));
    if used_bytes.is_none() && total_bytes.is_none() {
        return UNKNOWN.into();
    }
    format!("{}/{} GiB", gib(used_bytes), gib(total_bytes))
}

/// `310/450 W`, or `310 W` where the limit is unknown.
pub fn power(watts: Option<f64>, limit_watts: Option<f64>) -> String {
    match watts.zip(limit_watts) {
        Some((watts, limit)) => format!("{watts:.0}/{limit:.0} W"),
        None => figure(watts, " W"),
    }
}

/// The number of hours, without a unit. The first hour has two decimals, so that it is seen to move.
pub fn hours(seconds: Option<f64>) -> String {
    match seconds.map(|seconds| seconds / 3600.0) {
        Some(hours) if hours < 1.0 => format!("{hours:.2}"),
        Some(hours) => format!("{hours:.1}"),
        None => UNKNOWN.into(),
    }
}

/// `12 s`, `4 min`, `1 h 50 min` or `2 d 3 h`, rounded down.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let minutes = seconds / 60;
    let hours = minutes / 60;
    match seconds {
        0..60 => format!("{seconds} s"),
        60..3600 => format!("{minutes} min"),
        3600..86_400 => two_units(hours, "h", minutes % 60, "min"),
        _ => two_units(hours / 24, "d", hours % 24, "h"),
    }
}

/// Like [`duration`], but it ticks by the second through the last ten minutes, and is 0 only at the end.
pub fn countdown(left: Duration) -> String {
    let seconds = left.as_secs_f64().ceil() as u64;
    match seconds {
        60..600 => two_units(seconds / 60, "min", seconds % 60, "s"),
        _ => duration(Duration::from_secs(seconds)),
    }
}

fn two_units(large: u64, large_unit: &str, small: u64, small_unit: &str) -> String {
    if small == 0 { format!("{large} {large_unit}") } else { format!("{large} {large_unit} {small} {small_unit}") }
}

/// `1 GPU` or `4 GPUs`
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 { format!("1 {noun}") } else { format!("{number} {noun}s") }
}

/// In a narrow column, the model says more than the brand.
pub fn without_brand(name: &str) -> &str {
    const BRANDS: [&str; 5] = ["NVIDIA ", "GeForce ", "AMD ", "Radeon ", "Instinct "];
    BRANDS.iter().fold(name, |name, brand| name.trim_start_matches(brand))
}

/// Rising numbers, with runs shortened: `0-3, 6`.
pub fn ranges(numbers: &[usize]) -> String {
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_use_at_most_two_units() {
        let said = [0, 59, 60, 299, 3600, 6600, 86_399, 183_600].map(|seconds| duration(Duration::from_secs(seconds)));
        assert_eq!(said, ["0 s", "59 s", "1 min", "4 min", "1 h", "1 h 50 min", "23 h 59 min", "2 d 3 h"]);
    }

    #[test]
    fn a_countdown_rounds_up_and_shows_seconds_near_its_end() {
        let said = [0.2, 11.5, 59.5, 125.0, 600.0].map(|seconds| countdown(Duration::from_secs_f64(seconds)));
        assert_eq!(said, ["1 s", "12 s", "1 min", "2 min 5 s", "10 min"]);
    }

    #[test]
    fn sizes_take_the_unit_that_fits() {
        let said = [0, 2048, 420 << 20, (201 << 30) / 10, 2048 << 30].map(bytes);
        assert_eq!(said, ["0 B", "2 KiB", "420 MiB", "20.1 GiB", "2.0 TiB"]);
    }

    #[test]
    fn runs_of_indexes_are_shortened() {
        assert_eq!(ranges(&[0, 1, 2, 3, 6, 8, 9, usize::MAX]), "0-3, 6, 8-9, 18446744073709551615");
        assert_eq!(ranges(&[]), "");
    }
}
