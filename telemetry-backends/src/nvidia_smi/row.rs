//! What a line from nvidia-smi says.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::columns::{Column, Columns};
use crate::nvidia::{self, Fabric, LOST_REMEDY, ResetSigns};
use crate::{Description, Field, PciAddress, ProbeError, Reading};

const MIB: u64 = 1 << 20;
const RESET_REQUIRED: &str = "[GPU requires reset]";
/// `--query-compute-apps` lists a desktop's programs beside jobs, and `-q` would be a second run of the tool.
const NO_PROCESSES: &str = "the nvidia-smi backend can't tell a job from a desktop's programs; the nvml backend can";

/// A GPU's values, or else why the tool has none.
pub type Report = Result<Row, ProbeError>;

#[derive(Debug)]
pub struct Row {
    address: PciAddress,
    cells: BTreeMap<Column, String>,
}

/// `None` for a line that is about no one GPU, or only warns.
pub fn parse(line: &str, columns: &Columns) -> Option<(PciAddress, Report)> {
    if let Some(row) = Row::parse(line, columns) {
        let address = row.address;
        let report = match row.why_lost() {
            None => Ok(row),
            // Keep the row, so that its reading can report the need for a reset.
            Some(RESET_REQUIRED) => Ok(row),
            Some(why) => Err(lost(address, why)),
        };
        return Some((address, report));
    }
    if !line.contains("Unable to") && !line.contains("is lost") {
        return None;
    }
    let address = address_in(line)?;
    Some((address, Err(lost(address, line.trim()))))
}

fn lost(address: PciAddress, why: &str) -> ProbeError {
    ProbeError::lost(format!("nvidia-smi can't reach the GPU at {address}: {why}; {LOST_REMEDY}"))
}

/// Versions write `GPU 0000:02:00.0:`, `GPU0000:02:00.0:` or `GPU1: 0000:02:00.0:`.
fn address_in(line: &str) -> Option<PciAddress> {
    line.split_whitespace().find_map(|word| word.trim_start_matches("GPU").trim_end_matches([':', '.']).parse().ok())
}

/// Why a cell has no value.
#[derive(Clone, Copy)]
enum Gap<'a> {
    NoSuchField,
    Unsupported,
    Denied,
    Fault(&'a str),
}

impl Gap<'_> {
    fn reason(self) -> String {
        match self {
            Self::NoSuchField => nvidia::TOO_OLD.to_owned(),
            Self::Unsupported => nvidia::UNSUPPORTED.to_owned(),
            Self::Denied => nvidia::DENIED.to_owned(),
            Self::Fault(text) => format!("nvidia-smi gives {text:?}; see the kernel's log"),
        }
    }
}

impl Row {
    fn parse(line: &str, columns: &Columns) -> Option<Self> {
        let (address, rest) = line.split_once(',')?;
        let address = address.parse().ok()?;
        let wanted = columns.iter().len();
        let texts = rest.splitn(wanted, ',').map(|cell| cell.trim().to_owned());
        let cells: BTreeMap<_, _> = columns.iter().zip(texts).collect();
        if cells.len() < wanted {
            return None;
        }
        Some(Self { address, cells })
    }

    /// A GPU is lost if both its load and its memory are errors.
    fn why_lost(&self) -> Option<&str> {
        match (self.cell(Column::Compute), self.cell(Column::MemoryUsed)) {
            (Err(Gap::Fault(why)), Err(Gap::Fault(_))) => Some(why),
            _ => None,
        }
    }

    fn cell(&self, column: Column) -> Result<&str, Gap<'_>> {
        let text = self.cells.get(&column).ok_or(Gap::NoSuchField)?;
        match text.trim_matches(['[', ']']) {
            "N/A" | "Not Supported" | "Requested functionality has been deprecated" | "" => Err(Gap::Unsupported),
            "Insufficient Permissions" => Err(Gap::Denied),
            "Function Not Found" => Err(Gap::NoSuchField),
            _ if text.starts_with('[') => Err(Gap::Fault(text)),
            _ => Ok(text),
        }
    }

    fn number<T: FromStr>(&self, column: Column) -> Result<T, Gap<'_>> {
        let text = self.cell(column)?;
        text.parse().map_err(|_| Gap::Fault(text))
    }

    fn gauge(&self, column: Column) -> Result<f64, Gap<'_>> {
        let value: f64 = self.number(column)?;
        if value.is_finite() { Ok(value) } else { Err(Gap::Fault("NaN")) }
    }

    fn yes_or_no(&self, column: Column) -> Option<bool> {
        // Older versions print a digit.
        match self.cell(column).ok()? {
            "Yes" | "1" => Some(true),
            "No" | "0" => Some(false),
            _ => None,
        }
    }

    fn bytes(&self, column: Column) -> Result<u64, Gap<'_>> {
        self.number(column).map(|mib: u64| mib.saturating_mul(MIB))
    }

    fn shares_system_memory(&self) -> bool {
        self.cell(Column::Name).is_ok_and(nvidia::shares_system_memory)
    }

    pub fn gpu(&self) -> Result<Description, ProbeError> {
        // `parse` keeps the row of a GPU that needs a reset, but that row has no values to describe it with.
        if let Some(why) = self.why_lost() {
            return Err(lost(self.address, why));
        }
        let mut gpu = Description::new(self.cell(Column::Name).unwrap_or(nvidia::UNNAMED), nvidia::VENDOR);
        gpu.uuid = self.cell(Column::Uuid).ok().map(str::to_owned);
        gpu.pci = Some(self.address);
        gpu.driver = self.cell(Column::Driver).ok().map(str::to_owned);
        match self.bytes(Column::MemoryTotal) {
            Err(Gap::Unsupported) if self.shares_system_memory() => gpu.shares_system_memory = true,
            total => gpu.set_memory_total(total.map_err(Gap::reason)),
        }
        Ok(gpu)
    }

    pub fn reading(&self) -> Reading {
        if matches!(self.cell(Column::Compute), Err(Gap::Fault(RESET_REQUIRED))) {
            return nvidia::reset_required_reading();
        }
        let mut reading = Reading::default();
        self.add_compute(&mut reading);
        self.add_memory(&mut reading);
        reading.encoder_percent = self.video_load(Column::Encoder, Field::Encoder, &mut reading);
        reading.decoder_percent = self.video_load(Column::Decoder, Field::Decoder, &mut reading);
        self.add_health(&mut reading);
        self.add_details(&mut reading);
        reading.explain(Field::Processes, NO_PROCESSES);
        reading
    }

    fn add_compute(&self, reading: &mut Reading) {
        match self.gauge(Column::Compute) {
            Ok(percent) => reading.compute_percent = Some(percent),
            Err(gap @ Gap::Fault(_)) => reading.explain(Field::Compute, gap.reason()),
            Err(gap) => {
                let is_mig_on = matches!(self.cell(Column::Mig), Ok("Enabled"));
                let reason = if is_mig_on { nvidia::MIG_HIDES_LOAD.to_owned() } else { gap.reason() };
                reading.explain(Field::Compute, reason);
                reading.load_unsupported = true;
            }
        }
    }

    fn add_memory(&self, reading: &mut Reading) {
        match self.bytes(Column::MemoryUsed) {
            Ok(bytes) => reading.memory_used_bytes = Some(bytes),
            Err(Gap::Unsupported) if self.shares_system_memory() => {
                reading.explain(Field::MemoryUsed, nvidia::SHARED_MEMORY);
            }
            Err(gap) => reading.explain(Field::MemoryUsed, gap.reason()),
        }
        reading.memory_reserved_bytes = self.bytes(Column::MemoryReserved).ok();
    }

    fn video_load(&self, column: Column, field: Field, reading: &mut Reading) -> Option<f64> {
        match self.gauge(column) {
            // Many GPUs have no such engine, which needs no explanation.
            Err(Gap::Unsupported) => None,
            percent => reading.known(field, percent.map_err(Gap::reason)),
        }
    }

    fn add_health(&self, reading: &mut Reading) {
        let celsius = self.gauge(Column::Temperature).map_err(Gap::reason);
        reading.temperature_celsius = reading.known(Field::Temperature, celsius);
        let watts = self.gauge(Column::Power).map_err(Gap::reason);
        reading.power_watts = reading.known(Field::Power, watts);
        reading.throttled = self.clock_event_mask().map(nvidia::throttles);
        reading.ecc_corrected = self.number(Column::EccCorrected).ok();
        reading.ecc_uncorrected = self.number(Column::EccUncorrected).ok();
        reading.remapped_rows_corrected = self.number(Column::RemappedCorrected).ok();
        reading.remapped_rows_uncorrected = self.number(Column::RemappedUncorrected).ok();
        let signs = ResetSigns {
            recovery_action: self.recovery_action(),
            is_remapping_pending: self.yes_or_no(Column::RemappingPending),
            has_remapping_failed: self.yes_or_no(Column::RemappingFailed),
            is_retirement_pending: self.yes_or_no(Column::RetirementPending),
        };
        reading.needs_reset = signs.needs_reset();
        let is_prohibited = self.cell(Column::ComputeMode).ok().map(|mode| mode == "Prohibited");
        reading.cannot_compute = nvidia::cannot_compute(is_prohibited, self.fabric());
    }

    fn fabric(&self) -> Option<Fabric> {
        match self.cell(Column::FabricState).ok()? {
            "Not Started" | "In Progress" => Some(Fabric::NotJoined),
            "Completed" => match self.cell(Column::FabricStatus) {
                Ok("Success") | Err(Gap::Unsupported | Gap::NoSuchField) => Some(Fabric::Joined),
                _ => Some(Fabric::Failed),
            },
            _ => None,
        }
    }

    fn clock_event_mask(&self) -> Option<u64> {
        let digits = self.cell(Column::Throttle).ok()?.strip_prefix("0x")?;
        u64::from_str_radix(digits, 16).ok()
    }

    /// The column's older name asks only whether a reset is required.
    fn recovery_action(&self) -> Option<&str> {
        match self.cell(Column::RecoveryAction) {
            Ok("Yes") | Err(Gap::Fault(RESET_REQUIRED)) => Some("Reset"),
            Ok("No") => Some(nvidia::NO_RECOVERY_ACTION),
            action => action.ok(),
        }
    }

    fn add_details(&self, reading: &mut Reading) {
        reading.core_clock_mhz = self.gauge(Column::CoreClock).ok();
        reading.memory_clock_mhz = self.gauge(Column::MemoryClock).ok();
        reading.memory_temperature_celsius = self.gauge(Column::MemoryTemperature).ok();
        reading.power_limit_watts = self.gauge(Column::PowerLimit).ok();
        reading.fan_percent = self.gauge(Column::Fan).ok();
        reading.memory_percent = self.gauge(Column::MemoryLoad).ok();
        reading.pcie_generation = self.number(Column::PcieGeneration).ok();
        reading.pcie_width = self.number(Column::PcieWidth).ok();
        reading.pcie_max_width = self.number(Column::PcieMaxWidth).ok();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::lines::{Answer, Op};
    use crate::tests::seeded;

    fn column_count() -> usize {
        Columns::default().iter().len()
    }

    fn parse_line(line: &str) -> Option<(PciAddress, Report)> {
        parse(line, &Columns::default())
    }

    #[test]
    fn each_version_s_words_for_a_lost_gpu_blame_that_gpu() {
        for line in [
            "Unable to determine the device handle for GPU 0000:02:00.0: GPU is lost.  Reboot the system",
            "Unable to determine the device handle for GPU0000:02:00.0: Unknown Error",
            "Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error",
            &format!("00000000:02:00.0{}", ", [GPU is lost]".repeat(column_count())),
        ] {
            let (address, report) = parse_line(line).unwrap();
            assert_eq!(address.to_string(), "0000:02:00.0");
            assert_eq!(report.unwrap_err().kind, crate::ErrorKind::Lost);
        }
    }

    #[test]
    fn a_warning_or_a_short_row_says_nothing_about_a_gpu() {
        for line in ["WARNING: infoROM is corrupted at gpu 0000:02:00.0", "00000000:02:00.0, GPU-1, 560.35", ""] {
            assert!(parse_line(line).is_none(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn rubbish_without_an_address_is_no_report(line in "[^:]{0,200}") {
            prop_assert!(parse_line(&line).is_none());
        }

        #[test]
        fn rubbish_in_cells_gives_a_value_or_a_reason_and_survives_the_lines(
            cells in prop::collection::vec(r"[^,]{0,8}|-?[0-9]{1,22}|\[N/A\]|\[[a-z ]*\]|NaN|inf|1e999|0x[0-9a-f]{0,18}", column_count()),
        ) {
            let (_, report) = parse_line(&format!("00000000:01:00.0, {}", cells.join(", "))).unwrap();
            let Ok(row) = report else { return Ok(()) };
            let (gpu, reading) = (row.gpu().unwrap(), row.reading());
            prop_assert!(gpu.memory_total_bytes.is_some() || gpu.shares_system_memory || gpu.unreadable.is_some());

            let mut line = Vec::new();
            Answer::Read(reading).encode(None, &mut line).unwrap();
            let Ok(Answer::Read(reading)) = Answer::decode(&line, Op::Read, None) else { panic!("undecodable") };
            for (field, known) in [
                (Field::Compute, reading.compute_percent.is_some()),
                (Field::MemoryUsed, reading.memory_used_bytes.is_some()),
                (Field::Temperature, reading.temperature_celsius.is_some()),
                (Field::Power, reading.power_watts.is_some()),
            ] {
                prop_assert_ne!(known, reading.unknown.contains_key(field.name()));
            }
        }
    }
}
