use std::fmt::Display;

use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use super::args::Format;
use super::{Outcome, check, lookup, output, success_if};
use crate::agent::cards::Inventory;
use crate::agent::sessions::plan::{Planner, TokenUse, Want};
use crate::config::{ConfigError, Loaded};
use crate::net::websocket::Socket;
use crate::net::{Connector, NetError};
use crate::observe::sessions::SessionState;
use crate::process;
use crate::protocol::close::{self, Fatal};
use crate::protocol::session::CONNECT_DEADLINE;
use crate::settings::Config;
use crate::state::State;
use crate::store::Folder;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Failed,
    Skipped,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    outcome: Verdict,
    detail: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

pub async fn run(loaded: Result<Loaded, ConfigError>, format: Format) -> Outcome {
    let mut checks = Checks::default();
    let setup = loaded.and_then(|loaded| Ok((Connector::new(&loaded.config)?, check::sheet(&loaded.config)?, loaded)));
    match &setup {
        Err(error) => checks.add("config", Verdict::Failed, error),
        Ok((connector, sheet, Loaded { config, warnings, .. })) => {
            checks.add(
                "config",
                Verdict::Ok,
                format_args!("{}, {}, {}", config.name, config.mode.name(), config.server),
            );
            warnings.iter().for_each(|warning| checks.add("config", Verdict::Warning, warning));
            if let Some((summary, note)) = sheet {
                checks.add("codes", Verdict::Ok, summary);
                note.iter().for_each(|note| checks.add("codes", Verdict::Warning, note));
            }
            let state = checks.state(config);
            let inventory = process::survey(config, state.as_ref().unwrap_or(&State::default())).await?.inventory;
            checks.cards(&inventory);
            checks.tokens(config, &inventory, state.as_ref());
            checks.network(connector).await;
            checks.agent(config, &inventory).await;
        }
    }
    let ok = checks.0.iter().all(|check| check.outcome != Verdict::Failed);
    let row = |check: &Check| {
        [check.name.into(), json!(check.outcome).as_str().unwrap_or_default().into(), check.detail.clone()]
    };
    let table = output::table(["CHECK", "OUTCOME", "DETAIL"], checks.0.iter().map(row));
    output::either(format.json, &json!({"ok": ok, "checks": checks.0}), table)?;
    if setup.is_err() { Ok(2.into()) } else { success_if(ok) }
}

impl Checks {
    fn add(&mut self, name: &'static str, outcome: Verdict, detail: impl Display) {
        self.0.push(Check { name, outcome, detail: detail.to_string() });
    }

    fn state(&mut self, config: &Config) -> Option<State> {
        let folder = Folder::at(&config.state_dir);
        let state = folder.check_writable().and_then(|()| folder.load());
        match &state {
            Ok(_) => self.add("state", Verdict::Ok, config.state_dir.display()),
            Err(error) => self.add("state", Verdict::Failed, error),
        }
        state.ok()
    }

    fn cards(&mut self, inventory: &Inventory) {
        match inventory.cards.values().filter(|tracked| tracked.is_lendable()).count() {
            0 if inventory.released.all => {
                self.add("gpus", Verdict::Failed, "every card is released; run `meris-agent resume`")
            }
            0 => self.add("gpus", Verdict::Failed, inventory.why_nothing_is_lent()),
            lent => {
                self.add("gpus", Verdict::Ok, format_args!("{lent} of {} can be lent", inventory.cards.len()));
                let wanted = inventory.cards.iter().filter(|(_, tracked)| tracked.unwanted.is_none());
                for (id, reason) in wanted.filter_map(|(id, tracked)| Some((id, tracked.why_not_lendable()?))) {
                    self.add("gpus", Verdict::Warning, format_args!("{id}: {reason}"));
                }
            }
        }
    }

    fn tokens(&mut self, config: &Config, inventory: &Inventory, state: Option<&State>) {
        let Some(state) = state else { return self.add("token", Verdict::Skipped, "the state can't be read") };
        let (planner, before) = (Planner::new(config), self.0.len());
        for slot in planner.plan(inventory, state, &TokenUse::default()) {
            let problem = match (state.device(&planner.server, &slot.owner), &slot.want) {
                (_, Want::Wait(state, detail)) if state.needs_an_operator() => detail,
                (None, _) => "it has no token; run `meris-agent pair CODE`",
                (Some(device), _) if device.rejected.is_some() => Fatal::Removed.advice(),
                _ => continue,
            };
            self.add("token", Verdict::Failed, format_args!("{}: {problem}", slot.name));
        }
        match state
            .devices
            .iter()
            .filter(|device| device.server == planner.server && device.owner.mode() == config.mode)
            .count()
        {
            _ if self.0.len() > before => {}
            0 => self.add("token", Verdict::Skipped, "there is no card to pair"),
            stored => self.add("token", Verdict::Ok, format_args!("{stored} stored")),
        }
    }

    /// Stops at the upgrade: a `hello` would evict the live session.
    async fn network(&mut self, connector: &Connector) {
        let (server, before) = (connector.server(), self.0.len());
        let steps = ["dns", if connector.proxy().is_some() { "proxy" } else { "connect" }, "tls", "upgrade"];
        let walk = async {
            let addresses: Vec<_> = connector.resolve().await?.iter().map(|address| address.ip().to_string()).collect();
            self.add(steps[0], Verdict::Ok, addresses.join(", "));
            let tcp = connector.reach().await?;
            self.add(
                steps[1],
                Verdict::Ok,
                connector.proxy().map_or("directly, with no proxy".into(), ToString::to_string),
            );
            let stream = connector.secure(tcp).await?;
            match server.is_secure() {
                true => self.add(steps[2], Verdict::Ok, "the certificate is trusted"),
                false => self.add(steps[2], Verdict::Skipped, "the server is plain http://"),
            }
            Socket::upgrade(server, stream).await
        };
        let failure = match timeout(CONNECT_DEADLINE, walk).await {
            Ok(Ok(socket)) => {
                socket.close(close::NORMAL).await;
                return self.add(steps[3], Verdict::Ok, "the server takes a WebSocket");
            }
            Ok(Err(error)) => NetError::to_string(&error),
            Err(_) => "no answer within 15 s; a firewall may drop it, or the network may need HTTPS_PROXY".into(),
        };
        let failed = self.0.len() - before;
        self.add(steps[failed], Verdict::Failed, failure);
        steps[failed + 1..].iter().for_each(|step| self.add(step, Verdict::Skipped, "an earlier step failed"));
    }

    /// The service may see other devices, variables and files than this shell does.
    async fn agent(&mut self, config: &Config, inventory: &Inventory) {
        let report = match lookup::running_agent(config).await {
            Ok(Some(report)) => report,
            Ok(None) => {
                return self.add("agent", Verdict::Warning, "none is running; start the service, or `meris-agent run`");
            }
            Err(error) => return self.add("agent", Verdict::Failed, format_args!("{error:#}")),
        };
        if report.ready {
            let connected = report.sessions.iter().filter(|session| session.state == SessionState::Connected).count();
            self.add("agent", Verdict::Ok, format_args!("pid {}, {connected} connected", report.pid));
        }
        if !report.gpus.iter().any(|gpu| gpu.lent) && inventory.cards.values().any(|tracked| tracked.is_lendable()) {
            let hidden = "this shell sees cards that the agent doesn't; if that lasts over 30 s, its sandbox hides them: \
                          check the unit's DeviceAllow= and its user's groups, or the container's runtime class";
            self.add("agent", Verdict::Failed, hidden);
        }
        report.reasons.iter().for_each(|reason| self.add("agent", Verdict::Failed, reason));
        report.warnings.iter().for_each(|warning| self.add("agent", Verdict::Warning, warning));
    }
}
