//! Lets a node that has no line of its own in the sheets go by a name from the pool, for as long as it holds that name.

use super::Context;
use crate::agent::command::LogLine;
use crate::agent::lending::Claim;
use crate::agent::outbox::Topic;
use crate::config::{Config, LogLevel};
use crate::state::{Change, Device};

pub const EXHAUSTED: &str = "the pool of tokens has run out, as other nodes have all its names; enroll more names, \
                             and raise tokens.pool.size";

#[derive(Default)]
pub struct TokenPool {
    pub wants_name: bool,
    /// The name from the pool that the stored tokens have.
    pub stored_name: Option<String>,
    pub is_exhausted: bool,
}

impl TokenPool {
    pub fn review(context: &mut Context) -> Self {
        let config = context.config;
        if config.kubernetes.token_pool.is_none() {
            return Self::default();
        }
        let devices: Vec<_> =
            context.storage.state().devices_for(&config.server.to_string(), config.mode).cloned().collect();
        let stored_name = devices.iter().find_map(|device| pool_name_in(config, &device.name)).map(str::to_owned);
        let has_nothing_of_its_own = devices.is_empty() && context.pairer.lacks_a_line();
        let wants_name = stored_name.is_some() || context.pairer.pool_name().is_some() || has_nothing_of_its_own;

        let claim = context.lending.rules.kubernetes.claim.clone().filter(|_| wants_name);
        if let Some(Claim::Held(name)) = &claim {
            take_name(name, &devices, context);
        }
        let holds_name = matches!(claim, Some(Claim::Held(_)));
        context.lending.rules.kubernetes.awaits_name = wants_name && !holds_name;
        context.out.warn(Topic::TokenPool, claim.as_ref().and_then(|claim| warning(claim, context)));
        Self { wants_name, stored_name, is_exhausted: claim == Some(Claim::Exhausted) }
    }
}

/// The pool's `PREFIX-N` in the name of a device, which for a GPU goes on with `-gpuK`.
pub fn pool_name_in<'a>(config: &Config, device_name: &'a str) -> Option<&'a str> {
    let prefix = config.kubernetes.token_pool.as_deref()?;
    let rest = device_name.strip_prefix(prefix)?.strip_prefix('-')?;
    let number = rest.split_once("-gpu").map_or(rest, |(number, _gpu)| number);
    number.parse::<u16>().ok()?;
    Some(&device_name[..prefix.len() + 1 + number.len()])
}

fn take_name(name: &str, devices: &[Device], context: &mut Context) {
    // A Node that was made anew keeps its disk, while its old name may have gone to another. The sheet has those tokens.
    for device in devices {
        if pool_name_in(context.config, &device.name).is_some_and(|old_name| old_name != name) {
            context.storage.change(Change::Unpaired { server: device.server.clone(), owner: device.owner.clone() });
        }
    }
    if context.pairer.pool_name() != Some(name) {
        context.pairer.take_pool_name(name, context.config, context.out);
        context.out.log(LogLine::new(LogLevel::Info, "pool", format!("has the name {name} from the pool")));
    }
}

fn warning(claim: &Claim, context: &Context) -> Option<String> {
    match claim {
        Claim::Held(name) if context.pairer.lacks_a_line() => Some(format!(
            "pairing.tokens_file has no token for {name}, this node's name from the pool; enroll that name, or lower \
             tokens.pool.size"
        )),
        Claim::Held(_) => None,
        Claim::Exhausted => Some(EXHAUSTED.to_owned()),
        Claim::Failed(error) => Some(format!("this node has no name from the pool: {error}")),
    }
}
