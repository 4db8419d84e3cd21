//! The fields asked of nvidia-smi, whose names depend on its age.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Uuid,
    Driver,
    MemoryTotal,
    MemoryUsed,
    MemoryReserved,
    Compute,
    MemoryLoad,
    Encoder,
    Decoder,
    Temperature,
    MemoryTemperature,
    Power,
    PowerLimit,
    Fan,
    CoreClock,
    MemoryClock,
    Throttle,
    PcieGeneration,
    PcieWidth,
    PcieMaxWidth,
    EccCorrected,
    EccUncorrected,
    RemappedCorrected,
    RemappedUncorrected,
    RemappingPending,
    RemappingFailed,
    RetirementPending,
    RecoveryAction,
    ComputeMode,
    FabricState,
    FabricStatus,
    Mig,
    Name,
}

/// Starts every row.
const ADDRESS: &str = "pci.bus_id";
/// Each column's names, newest first. The GPU's name is last, as it alone may hold a comma.
const NAMES: &[(Column, &[&str])] = &[
    (Column::Uuid, &["uuid"]),
    (Column::Driver, &["driver_version"]),
    (Column::MemoryTotal, &["memory.total"]),
    (Column::MemoryUsed, &["memory.used"]),
    (Column::MemoryReserved, &["memory.reserved"]),
    (Column::Compute, &["utilization.gpu"]),
    (Column::MemoryLoad, &["utilization.memory"]),
    (Column::Encoder, &["utilization.encoder"]),
    (Column::Decoder, &["utilization.decoder"]),
    (Column::Temperature, &["temperature.gpu"]),
    (Column::MemoryTemperature, &["temperature.memory"]),
    (Column::Power, &["power.draw"]),
    (Column::PowerLimit, &["enforced.power.limit"]),
    (Column::Fan, &["fan.speed"]),
    (Column::CoreClock, &["clocks.current.sm"]),
    (Column::MemoryClock, &["clocks.current.memory"]),
    (Column::Throttle, &["clocks_event_reasons.active", "clocks_throttle_reasons.active"]),
    (Column::PcieGeneration, &["pcie.link.gen.current"]),
    (Column::PcieWidth, &["pcie.link.width.current"]),
    (Column::PcieMaxWidth, &["pcie.link.width.max"]),
    (Column::EccCorrected, &["ecc.errors.corrected.volatile.total"]),
    (Column::EccUncorrected, &["ecc.errors.uncorrected.volatile.total"]),
    (Column::RemappedCorrected, &["remapped_rows.correctable"]),
    (Column::RemappedUncorrected, &["remapped_rows.uncorrectable"]),
    (Column::RemappingPending, &["remapped_rows.pending"]),
    (Column::RemappingFailed, &["remapped_rows.failure"]),
    (Column::RetirementPending, &["retired_pages.pending"]),
    (Column::RecoveryAction, &["gpu_recovery_action", "reset_status.reset_required"]),
    (Column::ComputeMode, &["compute_mode"]),
    (Column::FabricState, &["fabric.state"]),
    (Column::FabricStatus, &["fabric.status"]),
    (Column::Mig, &["mig.mode.current"]),
    (Column::Name, &["name"]),
];
/// The tool rejects one field a run, and a run can take seconds. A family's fields came together, and go together.
const FAMILIES: [&str; 2] = ["remapped_rows.", "fabric."];

/// The columns after the address, each with the names that the tool hasn't rejected.
#[derive(Clone)]
pub struct Columns(Vec<(Column, &'static [&'static str])>);

impl Default for Columns {
    fn default() -> Self {
        Self(NAMES.to_vec())
    }
}

impl Columns {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Column> {
        self.0.iter().map(|(column, _)| *column)
    }

    pub fn query(&self) -> String {
        let names: Vec<&str> = self.0.iter().map(|(_, names)| names[0]).collect();
        format!("--query-gpu={ADDRESS},{}", names.join(","))
    }

    /// The name that the tool's `remark` rejects, if any.
    pub fn rejected_in(&self, remark: &str) -> Option<&'static str> {
        let mut asked = self.0.iter().map(|(_, names)| names[0]);
        asked.find(|name| remark.contains(&format!("\"{name}\" is not a valid field")))
    }

    /// Moves on to the column's older name, or drops the column if it has none.
    pub fn give_up(&mut self, rejected: &str) {
        for (_, names) in &mut self.0 {
            let is_related = FAMILIES.iter().any(|family| rejected.starts_with(family) && names[0].starts_with(family));
            if names[0] == rejected || is_related {
                *names = &names[1..];
            }
        }
        self.0.retain(|(_, names)| !names.is_empty());
    }
}
