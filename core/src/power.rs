//! Whether a machine runs on its battery, by what the kernel says of its power supplies. Firmware often gets that wrong.

/// With less than this, a battery that drains is no longer just holding a charge limit.
const NEARLY_FLAT_PERCENT: u8 = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Power {
    pub source: PowerSource,
    /// It has a battery of its own, which a UPS is not.
    pub is_laptop: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PowerSource {
    #[default]
    Mains,
    Battery,
    /// A charger is said to be plugged in, and the battery runs out all the same.
    FlatBattery,
}

/// One folder of `class/power_supply`. Texts are in the kernel's words, and are empty where it gives none.
#[derive(Default)]
pub struct Supply {
    /// `Battery`, `UPS`, `Mains`, `USB` or another kind of charger.
    pub kind: String,
    pub status: String,
    pub online: Option<bool>,
    pub percent: Option<u8>,
    pub level: String,
    /// The current or the power that flows in or out, in any unit.
    pub rate: Option<i64>,
    /// It is a USB-C port in the role of source, as when it charges a phone.
    pub is_source_port: bool,
}

impl Supply {
    fn is_charger(&self) -> bool {
        !matches!(self.kind.as_str(), "Battery" | "UPS") && self.online.is_some()
    }

    fn powers_the_machine(&self) -> bool {
        self.online == Some(true) && !self.is_source_port && !self.is_discharging()
    }

    fn is_discharging(&self) -> bool {
        self.status == "Discharging"
    }

    /// Only outside power lets a battery charge or rest, also where no charger is listed as online.
    fn charges_or_rests(&self) -> bool {
        matches!(self.status.as_str(), "Charging" | "Not charging") || self.rate == Some(0)
    }

    fn is_nearly_flat(&self) -> bool {
        match self.percent {
            Some(percent) => percent <= NEARLY_FLAT_PERCENT,
            None => matches!(self.level.as_str(), "Low" | "Critical"),
        }
    }
}

impl Power {
    /// `supplies` are the machine's own: no mouse's battery, and no empty bay.
    pub fn of(supplies: &[Supply]) -> Self {
        let batteries: Vec<_> = supplies.iter().filter(|supply| supply.kind == "Battery").collect();
        let chargers: Vec<_> = supplies.iter().filter(|supply| supply.is_charger()).collect();
        // Behind a UPS, the machine's own supply stays online in a power cut.
        let is_on_ups = supplies.iter().any(|supply| supply.kind == "UPS" && supply.is_discharging());
        let source = if is_on_ups { PowerSource::Battery } else { source_of(&batteries, &chargers) };
        Self { source, is_laptop: !batteries.is_empty() }
    }
}

fn source_of(batteries: &[&Supply], chargers: &[&Supply]) -> PowerSource {
    let is_discharging = batteries.iter().any(|battery| battery.is_discharging());
    if chargers.iter().any(|charger| charger.powers_the_machine()) {
        // A plugged-in battery may discharge to reach its charge limit, or under a peak of load.
        let is_running_out = is_discharging && batteries.iter().all(|battery| battery.is_nearly_flat());
        return if is_running_out { PowerSource::FlatBattery } else { PowerSource::Mains };
    }
    if is_discharging {
        return PowerSource::Battery;
    }
    if chargers.is_empty() || batteries.is_empty() || batteries.iter().any(|battery| battery.charges_or_rests()) {
        return PowerSource::Mains;
    }
    // An unplugged battery may still say "Full" or "Unknown". But a desktop's idle USB-C port is no unplugged charger.
    let has_mains_socket = chargers.iter().any(|charger| charger.kind == "Mains");
    let is_full = batteries.iter().all(|battery| battery.status == "Full");
    if is_full && !has_mains_socket { PowerSource::Mains } else { PowerSource::Battery }
}
