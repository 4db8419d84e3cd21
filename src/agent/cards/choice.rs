//! Which cards the operator wants lent.

use telemetry_backends::{Card, Form};

use crate::settings::{Gpus, Selector};

pub fn names(selectors: &[Selector], id: &str, card: &Card) -> bool {
    selectors.iter().any(|selector| selector.matches(id, card.uuid.as_deref(), card.pci))
}

/// Why this card is passed over whatever its health, if it is.
pub fn unwanted(gpus: &Gpus, id: &str, card: &Card, host_has_discrete: bool) -> Option<&'static str> {
    match card.form {
        _ if names(&gpus.exclude, id, card) => Some("gpus.exclude names it"),
        Form::Display => Some("it is a display chip and computes nothing"),
        _ if names(&gpus.include, id, card) => None,
        _ if !gpus.include.is_empty() => Some("gpus.include doesn't name it"),
        Form::Integrated if host_has_discrete => {
            Some("it is an integrated GPU beside a discrete one; name it in gpus.include to lend it")
        }
        _ => None,
    }
}
