//! What a line from nvidia-smi says.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::columns::{Column, Columns};
use crate::nvidia::{self, LOST_REMEDY};
use crate::{Card, Field, PciAddress, ProbeError, Reading};

const MIB: u64 = 1 << 20;

/// A card's values, or else why the tool has none.
pub type Report = Result<Row, ProbeError>;

#[derive(Debug)]
pub struct Row {
    address: PciAddress,
    cells: BTreeMap<Column, String>,
}

/// `None` for a line that is about no one card, or only warns.
pub fn parse(line: &str, columns: &Columns) -> Option<(PciAddress, Report)> {
    let lost = |address, why: &str| {
        (address, Err(ProbeError::lost(format!("nvidia-smi can't reach the card at {address}: {why}; {LOST_REMEDY}"))))
    };
    let Some(row) = Row::parse(line, columns) else {
        let address = address_in(line).filter(|_| line.contains("Unable to") || line.contains("is lost"))?;
        return Some(lost(address, line.trim()));
    };
    let is_fault = |column| matches!(row.cell(column), Err(Gap::Fault(_)));
    Some(match row.cell(Column::Compute) {
        Err(Gap::Fault(why)) if is_fault(Column::MemoryUsed) => lost(row.address, why),
        _ => (row.address, Ok(row)),
    })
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
        let (address, wanted) = (address.parse().ok()?, columns.iter().len());
        let texts = rest.splitn(wanted, ',').map(|cell| cell.trim().to_owned());
        let cells: BTreeMap<_, _> = columns.iter().zip(texts).collect();
        (cells.len() == wanted).then_some(Self { address, cells })
    }

    fn cell(&self, column: Column) -> Result<&str, Gap<'_>> {
        let text = self.cells.get(&column).ok_or(Gap::NoSuchField)?;
        match text.trim_matches(['[', ']']) {
            "N/A" | "Not Supported" | "" => Err(Gap::Unsupported),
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
        self.number(column).and_then(|value: f64| value.is_finite().then_some(value).ok_or(Gap::Fault("NaN")))
    }

    fn bytes(&self, column: Column) -> Result<u64, Gap<'_>> {
        self.number(column).map(|mib: u64| mib.saturating_mul(MIB))
    }

    pub fn card(&self) -> Card {
        let text = |column| self.cell(column).ok().map(str::to_owned);
        let mut card = Card::new(self.cell(Column::Name).unwrap_or(nvidia::UNNAMED), nvidia::VENDOR);
        (card.uuid, card.pci, card.driver) = (text(Column::Uuid), Some(self.address), text(Column::Driver));
        match self.bytes(Column::MemoryTotal) {
            Err(Gap::Unsupported) => card.shares_system_memory = true,
            total => card.set_memory_total(total.map_err(Gap::reason)),
        }
        card
    }

    pub fn reading(&self) -> Reading {
        let mut reading = Reading::default();
        let compute = self.gauge(Column::Compute);
        reading.load_unsupported = !matches!(compute, Ok(_) | Err(Gap::Fault(_)));
        let compute = compute.map_err(|gap| match self.cell(Column::Mig) {
            Ok("Enabled") => nvidia::MIG_HIDES_LOAD.to_owned(),
            _ => gap.reason(),
        });
        reading.compute_percent = reading.known(Field::Compute, compute);
        let memory = self.bytes(Column::MemoryUsed).map_err(|gap| match gap {
            Gap::Unsupported => nvidia::SHARED_MEMORY.to_owned(),
            gap => gap.reason(),
        });
        reading.memory_used_bytes = reading.known(Field::MemoryUsed, memory);
        let mut gauge = |field, column| match self.gauge(column) {
            Err(Gap::Unsupported) if matches!(field, Field::Encoder | Field::Decoder) => None,
            value => reading.known(field, value.map_err(Gap::reason)),
        };
        [reading.encoder_percent, reading.decoder_percent, reading.temperature_celsius, reading.power_watts] = [
            gauge(Field::Encoder, Column::Encoder),
            gauge(Field::Decoder, Column::Decoder),
            gauge(Field::Temperature, Column::Temperature),
            gauge(Field::Power, Column::Power),
        ];
        let mask =
            self.cell(Column::Throttle).ok().and_then(|hex| u64::from_str_radix(hex.strip_prefix("0x")?, 16).ok());
        reading.throttled = mask.map(nvidia::throttles);
        reading.ecc_corrected = self.number(Column::EccCorrected).ok();
        reading.ecc_uncorrected = self.number(Column::EccUncorrected).ok();
        reading
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::lines::{Answer, Op};
    use crate::tests::seeded;

    fn parse_line(line: &str) -> Option<(PciAddress, Report)> {
        parse(line, &Columns::default())
    }

    #[test]
    fn each_version_s_words_for_a_lost_card_blame_that_card() {
        for line in [
            "Unable to determine the device handle for GPU 0000:02:00.0: GPU is lost.  Reboot the system",
            "Unable to determine the device handle for GPU0000:02:00.0: Unknown Error",
            "Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error",
            &format!("00000000:02:00.0{}", ", [GPU is lost]".repeat(14)),
            &format!("00000000:02:00.0{}", ", [GPU requires reset]".repeat(14)),
        ] {
            let (address, report) = parse_line(line).unwrap();
            assert_eq!(address.to_string(), "0000:02:00.0");
            assert_eq!(report.unwrap_err().kind, crate::ErrorKind::Lost);
        }
    }

    #[test]
    fn a_warning_or_a_short_row_says_nothing_about_a_card() {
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
            cells in prop::collection::vec(r"[^,]{0,8}|-?[0-9]{1,22}|\[N/A\]|\[[a-z ]*\]|NaN|inf|1e999|0x[0-9a-f]{0,18}", 14),
        ) {
            let (_, report) = parse_line(&format!("00000000:01:00.0, {}", cells.join(", "))).unwrap();
            let Ok(row) = report else { return Ok(()) };
            let (card, reading) = (row.card(), row.reading());
            prop_assert!(card.memory_total_bytes.is_some() || card.shares_system_memory || card.unreadable.is_some());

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
