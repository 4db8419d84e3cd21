//! Which GPUs the operator wants lent, and why others are passed over.

use std::collections::BTreeMap;
use std::path::PathBuf;

use strum::IntoStaticStr;
use telemetry_types::Form;

use super::Gpu;
use crate::config::{GpuChoice, Selector};

/// Why a GPU that we can see can't be lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PassedOver {
    Excluded,
    MaybeExcluded,
    NotIncluded,
    Display,
    Integrated,
    LoadUnsupported,
    Unreadable,
}

impl PassedOver {
    /// For metrics and JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn message(self) -> &'static str {
        match self {
            Self::Excluded => "gpus.exclude names it",
            Self::MaybeExcluded => {
                "gpus.exclude names a UUID or device file that no GPU shows, and this GPU's can't be read; \
                 exclude by PCI address instead"
            }
            Self::NotIncluded => "gpus.include doesn't name it",
            Self::Display => "it is a display chip and computes nothing",
            Self::Integrated => "it is an integrated GPU beside a discrete one; name it in gpus.include to lend it",
            Self::LoadUnsupported => {
                "its load can't be read, so it would keep the host busy; use per-card mode, or name it in gpus.include"
            }
            Self::Unreadable => "no backend can read it",
        }
    }
}

/// `gpus.include` and `gpus.exclude`, held against the GPUs that are there.
pub struct Choice<'a> {
    settings: &'a GpuChoice,
    host_has_discrete: bool,
    /// The exclusions that name no readable GPU. Each may mean one that can't be identified now.
    open_exclusions: Vec<&'a Selector>,
    has_open_inclusion: bool,
}

impl<'a> Choice<'a> {
    pub fn new(settings: &'a GpuChoice, gpus: &BTreeMap<String, Gpu>) -> Self {
        let is_open = |selector: &&Selector| !gpus.iter().any(|(id, gpu)| gpu.is_described && gpu.is(id, selector));
        Self {
            settings,
            host_has_discrete: gpus.values().any(|gpu| gpu.description.form == Form::Discrete),
            open_exclusions: settings.exclude.iter().filter(is_open).collect(),
            has_open_inclusion: settings.include.iter().any(|selector| is_open(&selector)),
        }
    }

    pub fn includes_by_name(&self, id: &str, gpu: &Gpu) -> bool {
        self.settings.include.iter().any(|selector| gpu.is(id, selector))
    }

    /// Why this GPU is passed over whatever its health, if it is.
    pub fn unwanted(&self, id: &str, gpu: &Gpu) -> Option<PassedOver> {
        if self.settings.exclude.iter().any(|selector| gpu.is(id, selector)) {
            return Some(PassedOver::Excluded);
        }
        // `lspci` lists a GPU's sound on the next line, under nearly the same name.
        if gpu.description.pci.is_some_and(|pci| self.open_exclusions.iter().any(|open| open.is_a_part_of(pci))) {
            return Some(PassedOver::Excluded);
        }
        if gpu.description.form == Form::Display {
            return Some(PassedOver::Display);
        }
        let is_included = self.includes_by_name(id, gpu);
        if !is_included && !self.settings.include.is_empty() {
            return Some(PassedOver::NotIncluded);
        }
        if !is_included && gpu.description.form == Form::Integrated && self.host_has_discrete {
            return Some(PassedOver::Integrated);
        }
        if gpu.is_described && self.open_exclusions.iter().any(|selector| may_be(gpu, selector)) {
            return Some(PassedOver::MaybeExcluded);
        }
        None
    }

    /// Our guess for a GPU that a backend lists and can't describe.
    pub fn wants_unidentified_gpus(&self) -> bool {
        self.open_exclusions.is_empty() && (self.settings.include.is_empty() || self.has_open_inclusion)
    }
}

/// Whether the GPU doesn't show the kind of name that `selector` is, and could have one.
fn may_be(gpu: &Gpu, selector: &Selector) -> bool {
    let vendor = gpu.description.vendor.as_str();
    if let Some(family) = selector.device_family() {
        let is_of_family = |file: &PathBuf| file.to_str().is_some_and(|path| path.starts_with(family));
        let could_have_one = family != "/dev/nvidia" || vendor == "nvidia";
        return could_have_one && !gpu.all_device_files.iter().any(is_of_family);
    }
    // Many AMD GPUs have no unique id at all. One that was stored without is taken for such a one.
    selector.uuid_vendor() == Some(vendor) && gpu.description.uuid.is_none() && !gpu.known
}
