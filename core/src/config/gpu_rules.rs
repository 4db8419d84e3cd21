//! `[[gpus.rules]]`: other settings for some GPUs.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Busy, Config, Key, Lend, Selector, keys};

/// A GPU must fit both `match` and `model`, where the rule has both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenRule")]
pub struct GpuRule {
    #[serde(rename = "match", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub selectors: Vec<Selector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// By the key's path. Each value is valid, and in its one spelling.
    #[serde(flatten)]
    settings: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
struct WrittenRule {
    /// The GPUs that the rule is for, named as in `gpus.include`.
    #[serde(rename = "match", default)]
    #[schemars(with = "Vec<String>")]
    selectors: Vec<Selector>,
    /// Part of the name of the GPUs that the rule is for, in any letter case.
    #[schemars(with = "String")]
    #[serde(default)]
    model: Option<String>,
    #[serde(flatten)]
    settings: BTreeMap<String, Value>,
}

/// What holds for one GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuSettings<'a> {
    pub busy: Cow<'a, Busy>,
    pub lend: Cow<'a, Lend>,
    /// The rules that apply, numbered from 1 as `check` shows them.
    pub rules: Vec<usize>,
}

impl Config {
    /// The settings of the GPU whose model is `name`. `is_named_by` tells whether a selector means that GPU.
    pub fn for_gpu(&self, name: &str, is_named_by: impl Fn(&Selector) -> bool) -> GpuSettings<'_> {
        let numbered = (1..).zip(&self.gpus.rules);
        let rules = numbered.filter(|(_, rule)| rule.fits(name, &is_named_by)).map(|(number, _)| number);
        self.under_rules(rules.collect())
    }

    /// The host's settings, changed by each of these rules in turn.
    pub fn under_rules(&self, rules: Vec<usize>) -> GpuSettings<'_> {
        let mut changes = BTreeMap::new();
        for number in &rules {
            changes.extend(self.gpus.rules[number - 1].settings());
        }
        let busy = changed("busy", &self.busy, &changes).expect("a rule's values are valid");
        let mut lend = changed("lend", &self.lend, &changes).expect("a rule's values are valid");
        if let Cow::Owned(lend) = &mut lend {
            lend.resolved_zone = self.lend.resolved_zone.clone();
        }
        GpuSettings { busy, lend, rules }
    }

    /// Whether the host or any rule has a schedule.
    pub fn has_a_schedule(&self) -> bool {
        let mut rules = 1..=self.gpus.rules.len();
        self.lend.schedule.is_some() || rules.any(|number| self.under_rules(vec![number]).lend.schedule.is_some())
    }
}

/// `table`, whose name is `table_name`, with those of `changes` that are its own.
fn changed<'a, Table: Clone + Serialize + DeserializeOwned>(
    table_name: &str,
    table: &'a Table,
    changes: &BTreeMap<&str, &Value>,
) -> serde_json::Result<Cow<'a, Table>> {
    let mut own_changes = Vec::new();
    for (path, value) in changes {
        if let Some((its_table, name)) = path.split_once('.')
            && its_table == table_name
        {
            own_changes.push((name, *value));
        }
    }
    if own_changes.is_empty() {
        return Ok(Cow::Borrowed(table));
    }
    let mut fields = serde_json::to_value(table)?;
    for (name, value) in own_changes {
        fields[name] = value.clone();
    }
    serde_json::from_value(fields).map(Cow::Owned)
}

impl GpuRule {
    /// The path and the value of each key that it sets.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.settings.iter().map(|(path, value)| (path.as_str(), value))
    }

    fn fits(&self, name: &str, is_named_by: impl Fn(&Selector) -> bool) -> bool {
        let fits_selectors = self.selectors.is_empty() || self.selectors.iter().any(is_named_by);
        let fits_model = |model: &String| plain(name).contains(model);
        fits_selectors && self.model.as_ref().is_none_or(fits_model)
    }
}

/// In lower case and with single spaces.
fn plain(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl TryFrom<WrittenRule> for GpuRule {
    type Error = String;

    fn try_from(written: WrittenRule) -> Result<Self, String> {
        let mut settings = BTreeMap::new();
        for (path, value) in written.settings {
            let key = per_gpu_key(&path)?;
            let value = in_one_spelling(key, value)
                .map_err(|error| format!("`{path}`: {error}; set it to {}", key.declared.takes))?;
            settings.insert(path, value);
        }
        let model = written.model.as_deref().map(plain);
        if model.as_deref() == Some("") {
            return Err("its `model` is empty; give part of the name that `meris-agent gpus` shows".into());
        }
        if written.selectors.is_empty() && model.is_none() {
            return Err("it doesn't say which GPUs it is for; give it `match`, `model` or both".into());
        }
        Ok(Self { selectors: written.selectors, model, settings })
    }
}

fn per_gpu_key(path: &str) -> Result<&'static Key, String> {
    match Key::at(path) {
        Some(key) if key.declared.is_per_gpu => Ok(key),
        Some(_) => Err(format!("`{path}` holds for the whole host; set it outside the rules")),
        None if path.contains('.') || Key::nearest(path).path.ends_with(path) => {
            Err(format!("unknown key `{path}`; the nearest is `{}`", Key::nearest(path).path))
        }
        None => Err(format!("unknown key `{path}`; a rule has `match`, `model`, and keys of `busy` and `lend`")),
    }
}

/// Reads the value as the host's own key would, and writes it again.
fn in_one_spelling(key: &Key, value: Value) -> serde_json::Result<Value> {
    let mut settings = keys::defaults();
    key.set(&mut settings, value);
    let busy = Busy::deserialize(&settings["busy"])?;
    let lend = Lend::deserialize(&settings["lend"])?;
    Ok(key.get(&json!({"busy": busy, "lend": lend})).clone())
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;
    use crate::testing::{at, gpu_rule, test_config};

    fn settings<'a>(config: &'a Config, id: &str, name: &str) -> GpuSettings<'a> {
        config.for_gpu(name, |selector| *selector == Selector::new(id))
    }

    #[test]
    fn a_gpu_must_fit_both_the_match_and_the_model() {
        let mut config = test_config();
        config.gpus.rules = vec![
            gpu_rule(json!({"match": ["0000:01:00.0", "0000:02:00.0"], "busy.jobs": false})),
            gpu_rule(json!({"model": " rtx  3090", "busy.games": false})),
            gpu_rule(json!({"match": ["0000:01:00.0"], "model": "RTX 3090", "busy.withhold": true})),
        ];
        assert_eq!(settings(&config, "0000:01:00.0", "GeForce RTX 3090 Ti").rules, [1, 2, 3]);
        assert_eq!(settings(&config, "0000:01:00.0", "H100").rules, [1]);
        assert_eq!(settings(&config, "0000:03:00.0", "GeForce RTX 3090").rules, [2]);
        assert_eq!(*settings(&config, "0000:03:00.0", "H100").busy, config.busy);
    }

    #[test]
    fn a_later_rule_wins_key_by_key_and_the_rest_is_the_hosts() {
        let mut config = test_config();
        config.busy.leave_after = at(7.5);
        config.lend.resolved_zone = TimeZone::fixed(offset(9));
        config.gpus.rules = vec![
            gpu_rule(json!({"model": "H100", "busy.util_percent": 10, "lend.max_temperature": 70})),
            gpu_rule(json!({"model": "H100", "busy.util_percent": 20})),
        ];
        let gpu = settings(&config, "0000:01:00.0", "H100");
        assert_eq!(*gpu.busy, Busy { util_percent: 20.0, ..config.busy.clone() });
        assert_eq!(*gpu.lend, Lend { max_temperature: Some(70.0), ..config.lend.clone() });
    }

    #[test]
    fn always_and_off_undo_the_hosts_settings() {
        let mut config = test_config();
        config.lend.schedule = Some("Sat".parse().unwrap());
        config.lend.max_temperature = Some(80.0);
        config.gpus.rules =
            vec![gpu_rule(json!({"model": "H100", "lend.schedule": "always", "lend.max_temperature": "off"}))];
        assert_eq!(*settings(&config, "0000:01:00.0", "H100").lend, test_config().lend);
    }
}
