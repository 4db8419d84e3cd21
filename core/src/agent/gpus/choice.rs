//! Which GPUs the operator wants lent, and why others are passed over.

use telemetry_types::{Description, Form};

use crate::config::{GpuChoice, Selector};

/// Why a GPU that we can see can't be lent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassedOver {
    Excluded,
    NotIncluded,
    Display,
    Integrated,
    LoadUnsupported,
    Unreadable,
}

impl PassedOver {
    /// For metrics and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Excluded => "excluded",
            Self::NotIncluded => "not_included",
            Self::Display => "display",
            Self::Integrated => "integrated",
            Self::LoadUnsupported => "load_unsupported",
            Self::Unreadable => "unreadable",
        }
    }

    pub fn message(self) -> &'static str {
        match self {
            Self::Excluded => "gpus.exclude names it",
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

pub fn names(selectors: &[Selector], id: &str, gpu: &Description) -> bool {
    selectors.iter().any(|selector| selector.matches(id, gpu.uuid.as_deref(), gpu.pci))
}

/// Why this GPU is passed over whatever its health, if it is.
pub fn unwanted(gpus: &GpuChoice, id: &str, gpu: &Description, host_has_discrete: bool) -> Option<PassedOver> {
    if names(&gpus.exclude, id, gpu) {
        return Some(PassedOver::Excluded);
    }
    if gpu.form == Form::Display {
        return Some(PassedOver::Display);
    }
    if names(&gpus.include, id, gpu) {
        return None;
    }
    if !gpus.include.is_empty() {
        return Some(PassedOver::NotIncluded);
    }
    if gpu.form == Form::Integrated && host_has_discrete {
        return Some(PassedOver::Integrated);
    }
    None
}
