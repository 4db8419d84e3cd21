//! The fields asked of nvidia-smi, whose names depend on its age.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Uuid,
    Driver,
    MemoryTotal,
    MemoryUsed,
    Compute,
    Encoder,
    Decoder,
    Temperature,
    Power,
    Throttle,
    EccCorrected,
    EccUncorrected,
    Mig,
    Name,
}

/// Starts every row.
const ADDRESS: &str = "pci.bus_id";
/// Each column's names, newest first. The card's name is last, as it alone may hold a comma.
const NAMES: &[(Column, &[&str])] = &[
    (Column::Uuid, &["uuid"]),
    (Column::Driver, &["driver_version"]),
    (Column::MemoryTotal, &["memory.total"]),
    (Column::MemoryUsed, &["memory.used"]),
    (Column::Compute, &["utilization.gpu"]),
    (Column::Encoder, &["utilization.encoder"]),
    (Column::Decoder, &["utilization.decoder"]),
    (Column::Temperature, &["temperature.gpu"]),
    (Column::Power, &["power.draw"]),
    (Column::Throttle, &["clocks_event_reasons.active", "clocks_throttle_reasons.active"]),
    (Column::EccCorrected, &["ecc.errors.corrected.volatile.total"]),
    (Column::EccUncorrected, &["ecc.errors.uncorrected.volatile.total"]),
    (Column::Mig, &["mig.mode.current"]),
    (Column::Name, &["name"]),
];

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
        self.0.iter().fold(format!("--query-gpu={ADDRESS}"), |query, (_, names)| query + "," + names[0])
    }

    /// Gives up the name that the tool's `remark` rejects, for an older one if there is any. False if it rejects none.
    pub fn adapt_to(&mut self, remark: &str) -> bool {
        let is_rejected = |name: &str| remark.contains(&format!("\"{name}\" is not a valid field"));
        let Some((_, names)) = self.0.iter_mut().find(|(_, names)| is_rejected(names[0])) else {
            return false;
        };
        *names = &names[1..];
        self.0.retain(|(_, names)| !names.is_empty());
        true
    }
}
