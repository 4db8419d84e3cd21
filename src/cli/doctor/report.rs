//! `doctor --report`: all that a bug report needs, with nothing that its owner would regret attaching.

use serde_json::{Value, json};

use super::Diagnosis;
use super::checks::{Checks, Finding};
use super::private_names::{HIDDEN, PrivateNames};
use crate::cli::history::{self, Question};
use crate::config_loader::Location;
use crate::os::clock::wall_time;
use crate::os::host;
use meris_core::config::Config;
use meris_core::history::{DAY, History};

/// Wherever they are in the settings, these lists hold programs' names or command lines.
const PRIVATE_KEYS: [&str; 4] = ["programs", "ignore_programs", "check", "command"];
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"];

/// The statuses in `diagnosis` hold at most what `Audience::BugReport` gets.
pub async fn make(mut diagnosis: Diagnosis, config: Option<&Config>, location: Option<&Location>) -> Value {
    let history = match location {
        Some(location) => last_day(location, &mut diagnosis.checks).await,
        None => None,
    };
    let mut names = PrivateNames::of_users(location.map(|location| location.state_dir.as_path()));
    let mut settings = config.map_or(Value::Null, |config| config.without_secrets().to_json());
    hide_programs(&mut settings, &mut names);
    for plugin in config.iter().flat_map(|config| &config.telemetry.plugins) {
        // A plugin's complaint may repeat one.
        plugin.env.values().for_each(|value| names.add_argument(value));
    }

    let mut report = json!({
        "version": meris_core::VERSION,
        "system": system(),
        "settings": settings,
        "checks": diagnosis.checks,
        "agent_runs": diagnosis.running.is_some(),
        "status": diagnosis.running.or(diagnosis.survey),
        "history": history,
    });
    names.hide_in(&mut report);
    report
}

async fn last_day(location: &Location, checks: &mut Checks) -> Option<History> {
    let now = wall_time().as_millisecond();
    let gathered = history::gather(location, Question::Between(now - DAY, now), now).await;
    let (record, warnings) = gathered.inspect_err(|error| checks.add("history", Finding::Warning, error)).ok()?;
    for warning in warnings {
        checks.add("history", Finding::Warning, warning);
    }
    let mut history = record.history();
    history.forget_who();
    Some(history)
}

/// It has no host name, which in Kubernetes is a pod's.
fn system() -> Value {
    let is_set =
        |name: &&str| [name.to_string(), name.to_lowercase()].iter().any(|name| std::env::var_os(name).is_some());
    json!({
        "os": sysinfo::System::long_os_version(),
        "kernel": sysinfo::System::kernel_version(),
        "architecture": std::env::consts::ARCH,
        "libc": if cfg!(target_env = "musl") { "musl" } else { "glibc" },
        "memory_bytes": host::memory_bytes(),
        "time": wall_time(),
        "time_zone": host::local_zone(None).iana_name(),
        "as_root": rustix::process::geteuid().is_root(),
        "proxy_variables": PROXY_VARIABLES.into_iter().filter(is_set).collect::<Vec<_>>(),
    })
}

/// Each list keeps its length. What it held goes to `names`, as a warning may repeat it.
fn hide_programs(settings: &mut Value, names: &mut PrivateNames) {
    match settings {
        Value::Array(items) => items.iter_mut().for_each(|item| hide_programs(item, names)),
        Value::Object(table) => {
            for (path, value) in table {
                let key = path.rsplit('.').next().unwrap_or(path);
                match value {
                    Value::Array(words) if PRIVATE_KEYS.contains(&key) => hide_list(words, key, names),
                    _ => hide_programs(value, names),
                }
            }
        }
        _ => {}
    }
}

fn hide_list(words: &mut [Value], key: &str, names: &mut PrivateNames) {
    for (place, word) in words.iter_mut().enumerate() {
        let text = word.as_str().unwrap_or_default();
        if place == 0 || key.ends_with("programs") {
            names.add_program(text);
        } else {
            names.add_argument(text);
        }
        *word = HIDDEN.into();
    }
}
