//! `doctor`: walks everything that lending needs, and gives the cause and the remedy of each failure, once.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use telemetry_backends::Field;
use tokio::time::timeout;

use super::args::Format;
use super::{Outcome, check, lookup, output, socket, success_if};
use crate::config_loader::{ConfigError, Loaded, Location};
use crate::daemon::once;
use crate::net::websocket::Socket;
use crate::net::{Connector, NetError};
use crate::state_folder::Folder;
use meris_core::agent::Survey;
use meris_core::agent::gpus::{Gpu, Inventory};
use meris_core::agent::sessions::SessionState;
use meris_core::agent::sessions::plan::{Slot, Want};
use meris_core::config::Config;
use meris_core::protocol::CONNECT_DEADLINE;
use meris_core::protocol::close::{self, Fatal};
use meris_core::state::State;
use meris_core::status::Status;

/// A cause that many GPUs or sessions share names only this many of them.
const MAX_NAMED: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Finding {
    Ok,
    Failed,
    Warning,
    Skipped,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    outcome: Finding,
    detail: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

/// GPUs or sessions, by what is wrong with them.
#[derive(Default)]
struct Causes(BTreeMap<(Finding, String), Vec<String>>);

impl Causes {
    fn add(&mut self, finding: Finding, cause: &str, subject: &str) {
        self.0.entry((finding, cause.to_owned())).or_default().push(subject.to_owned());
    }
}

pub async fn run(found: Result<(Loaded, Location), ConfigError>, format: Format) -> Outcome {
    let mut checks = Checks::default();
    let setup = found.and_then(|(loaded, location)| Ok((checks.config(loaded)?, location)));
    match &setup {
        Ok(((config, connector), location)) => checks.rig(config, connector, location).await?,
        Err(error) => checks.add("config", Finding::Failed, error),
    }

    let ok = checks.0.iter().all(|check| check.outcome != Finding::Failed);
    let table = output::table(["CHECK", "OUTCOME", "DETAIL"], checks.0.iter().map(row));
    output::either(format.json, &json!({"ok": ok, "checks": checks.0}), table)?;
    if setup.is_err() { Ok(ExitCode::from(2)) } else { success_if(ok) }
}

fn row(check: &Check) -> [String; 3] {
    let outcome = match check.outcome {
        Finding::Ok => "ok",
        Finding::Failed => "failed",
        Finding::Warning => "warning",
        Finding::Skipped => "skipped",
    };
    [check.name.into(), outcome.into(), check.detail.clone()]
}

impl Checks {
    fn add(&mut self, name: &'static str, outcome: Finding, detail: impl Display) {
        self.0.push(Check { name, outcome, detail: detail.to_string() });
    }

    fn add_causes(&mut self, name: &'static str, causes: Causes) {
        for ((finding, cause), subjects) in causes.0 {
            let mut named = subjects[..subjects.len().min(MAX_NAMED)].join(", ");
            if subjects.len() > MAX_NAMED {
                named += &format!(" and {} more", subjects.len() - MAX_NAMED);
            }
            self.add(name, finding, format_args!("{named}: {cause}"));
        }
    }

    fn has_said(&self, cause: &str) -> bool {
        self.0.iter().any(|check| check.outcome != Finding::Ok && check.detail.contains(cause))
    }

    fn has_failed(&self, name: &str) -> bool {
        self.0.iter().any(|check| check.name == name && check.outcome == Finding::Failed)
    }

    fn config(&mut self, Loaded { config, warnings, .. }: Loaded) -> Result<(Config, Connector), ConfigError> {
        let connector = Connector::new(&config)?;
        let sheets = [("codes", check::sheet(&config)?), ("tokens", check::tokens_sheet(&config)?)];
        self.add("config", Finding::Ok, format_args!("{}, {}, {}", config.name, config.mode.name(), config.server));
        for warning in warnings {
            self.add("config", Finding::Warning, warning);
        }
        for (name, sheet) in sheets {
            let Some((summary, note)) = sheet else { continue };
            self.add(name, Finding::Ok, summary);
            if let Some(note) = note {
                self.add(name, Finding::Warning, note);
            }
        }
        Ok((config, connector))
    }

    async fn rig(&mut self, config: &Config, connector: &Connector, location: &Location) -> anyhow::Result<()> {
        let state = self.state(config);
        let survey = once::survey(config, state.clone().unwrap_or_default()).await?;
        self.gpus(&survey);
        match &state {
            Some(state) => self.tokens(config, &survey, state),
            None => self.add("token", Finding::Skipped, "the state can't be read"),
        }
        self.network(connector).await;
        match socket::running_agent(location).await {
            Ok(Some(view)) => self.agent(&view, &survey.inventory),
            Ok(None) => self.add(
                "agent",
                Finding::Warning,
                format_args!("none is running; {}", lookup::how_to_start(&config.state_dir)),
            ),
            Err(error) => self.add("agent", Finding::Failed, format_args!("{error:#}")),
        }
        Ok(())
    }

    fn state(&mut self, config: &Config) -> Option<State> {
        let folder = Folder::at(&config.state_dir);
        let state = folder.check_writable().and_then(|()| folder.load());
        match &state {
            Ok(_) => self.add("state", Finding::Ok, config.state_dir.display()),
            Err(error) => self.add("state", Finding::Failed, error),
        }
        state.ok()
    }

    fn gpus(&mut self, survey: &Survey) {
        let inventory = &survey.inventory;
        if inventory.released.all {
            return self.add("gpus", Finding::Warning, "every GPU is released; run `meris-agent resume` to lend again");
        }
        let lendable = inventory.gpus.values().filter(|gpu| gpu.is_lendable()).count();
        if lendable == 0 && !inventory.gpus.values().any(|gpu| gpu.released) {
            return self.add("gpus", Finding::Failed, inventory.why_nothing_is_lent());
        }
        if lendable > 0 {
            self.add("gpus", Finding::Ok, format_args!("{lendable} of {} can be lent", inventory.gpus.len()));
        }

        let mut causes = Causes::default();
        for (id, gpu) in inventory.gpus.iter().filter(|(_, gpu)| gpu.is_wanted() && !gpu.replaced) {
            if let Some(reason) = gpu.why_not_lendable() {
                causes.add(if is_down(gpu, inventory) { Finding::Failed } else { Finding::Warning }, reason, id);
            } else if let Some(problem) = load_problem(gpu, survey.time) {
                causes.add(Finding::Failed, &problem, id);
            }
        }
        self.add_causes("gpus", causes);

        let mut unidentified = Causes::default();
        for source in &inventory.sources {
            for (key, problem) in source.unidentified().filter(|(_, problem)| !self.has_said(problem)) {
                unidentified.add(Finding::Failed, problem, &format!("{} GPU {key}", source.name));
            }
        }
        self.add_causes("gpus", unidentified);
    }

    fn tokens(&mut self, config: &Config, survey: &Survey, state: &State) {
        let server = config.server.to_string();
        let mut causes = Causes::default();
        for slot in &survey.slots {
            if let Some(problem) = token_problem(slot, &server, state) {
                causes.add(Finding::Failed, problem, &slot.name);
            }
        }
        if !causes.0.is_empty() {
            return self.add_causes("token", causes);
        }
        let in_use =
            state.devices.iter().filter(|device| device.server == server && device.owner.mode() == config.mode);
        match in_use.count() {
            0 => self.add("token", Finding::Skipped, "there is no GPU to pair"),
            stored => self.add("token", Finding::Ok, format_args!("{stored} stored")),
        }
    }

    async fn network(&mut self, connector: &Connector) {
        let steps = ["dns", if connector.proxy().is_some() { "proxy" } else { "connect" }, "tls", "upgrade"];
        let checks_before = self.0.len();
        let failure = match timeout(CONNECT_DEADLINE, self.walk_to_the_upgrade(connector, steps)).await {
            Ok(Ok(socket)) => {
                // No `hello` is sent, as it would evict the live session.
                socket.close(close::NORMAL).await;
                return self.add(steps[3], Finding::Ok, "the server takes a WebSocket");
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer within 15 s; a firewall may drop it, or the network may need HTTPS_PROXY".into(),
        };
        let passed = self.0.len() - checks_before;
        self.add(steps[passed], Finding::Failed, failure);
        for step in &steps[passed + 1..] {
            self.add(step, Finding::Skipped, "an earlier step failed");
        }
    }

    async fn walk_to_the_upgrade(
        &mut self,
        connector: &Connector,
        steps: [&'static str; 4],
    ) -> Result<Socket, NetError> {
        let addresses: Vec<_> = connector.resolve().await?.iter().map(|address| address.ip().to_string()).collect();
        self.add(steps[0], Finding::Ok, addresses.join(", "));

        let tcp = connector.reach().await?;
        self.add(
            steps[1],
            Finding::Ok,
            connector.proxy().map_or("directly, with no proxy".into(), ToString::to_string),
        );

        let stream = connector.secure(tcp).await?;
        if connector.server().is_secure() {
            self.add(steps[2], Finding::Ok, "the certificate is trusted");
        } else {
            self.add(steps[2], Finding::Skipped, "the server is plain http://");
        }
        Socket::upgrade(connector.server(), stream).await
    }

    /// The service may see other devices, variables and files than this shell does.
    fn agent(&mut self, view: &Status, inventory: &Inventory) {
        if view.ready {
            let count = |state| view.sessions.iter().filter(|session| session.state == state).count();
            let (connected, withheld) = (count(SessionState::Connected), count(SessionState::Withheld));
            self.add(
                "agent",
                Finding::Ok,
                format_args!("pid {}, {connected} connected, {withheld} withheld", view.pid),
            );
        }
        let agent_has_gpus = view.gpus.iter().any(|gpu| gpu.lent || gpu.up);
        if !agent_has_gpus && inventory.gpus.values().any(Gpu::is_lendable) {
            let hidden = "this shell sees GPUs that the agent doesn't; if that lasts over 30 s, its sandbox hides them: \
                          check the unit's DeviceAllow= and its user's groups, or the container's runtime class";
            self.add("agent", Finding::Failed, hidden);
        }

        let mut causes = Causes::default();
        self.find_session_failures(view, &mut causes);
        for gpu in view.gpus.iter().filter(|gpu| gpu.monitored && !gpu.released) {
            let is_down_for_the_agent_alone = !gpu.up && agent_has_gpus && !self.has_said(&gpu.id);
            if is_down_for_the_agent_alone && !self.has_failed("gpus") {
                let problem = gpu.problems.values().next().or(gpu.not_lent_reason.as_ref());
                causes.add(Finding::Failed, problem.map_or("it has no recent reading", String::as_str), &gpu.id);
            }
            for hold in &gpu.withheld {
                causes.add(Finding::Warning, &format!("withheld: {}: {}", hold.reason.name(), hold.detail), &gpu.id);
            }
        }
        self.add_causes("agent", causes);
        for warning in &view.warnings {
            if !self.has_said(warning) {
                self.add("agent", Finding::Warning, warning);
            }
        }
    }

    /// Why the agent isn't ready, as far as no check has said so, and it isn't by the owner's wish.
    fn find_session_failures(&self, view: &Status, causes: &mut Causes) {
        if view.sessions.is_empty() && !view.all_released && !self.has_failed("gpus") {
            causes.add(Finding::Failed, &view.reasons.join("; "), "not ready");
        }
        let any_is_working = view.sessions.iter().any(|session| session.state.is_working());
        for session in &view.sessions {
            let is_at_fault = !any_is_working || session.state.needs_an_operator();
            let is_explained = match session.state {
                SessionState::Released => true,
                SessionState::NoGpu => self.has_failed("gpus"),
                _ => !session.detail.is_empty() && self.has_said(&session.detail),
            };
            if is_at_fault && !is_explained {
                let cause = if session.detail.is_empty() { session.state.name() } else { &session.detail };
                causes.add(Finding::Failed, cause, &session.name);
            }
        }
    }
}

/// A GPU that only the PCI bus has ever shown may be without a driver on purpose, as for passthrough.
fn is_down(gpu: &Gpu, inventory: &Inventory) -> bool {
    let has_a_vendor_backend = gpu.backend.is_some_and(|backend| inventory.sources[backend].name != "sysfs");
    !gpu.present && !gpu.released && (gpu.known || has_a_vendor_backend)
}

fn token_problem<'a>(slot: &'a Slot, server: &str, state: &State) -> Option<&'a str> {
    if let Want::Wait(session_state, detail) = &slot.want
        && session_state.needs_an_operator()
    {
        return Some(detail);
    }
    match state.device(server, &slot.owner) {
        None => Some("it has no token; run `meris-agent pair CODE`"),
        Some(device) if device.rejected.is_some() => Some(Fatal::Removed.advice()),
        Some(_) => None,
    }
}

/// A GPU that should give its load and doesn't is in its session, and is never offered.
fn load_problem(gpu: &Gpu, now: Duration) -> Option<String> {
    let reading = gpu.history.reading(now)?;
    if reading.load_unsupported || gpu.history.compute_percent(now).is_some() {
        return None;
    }
    let why = reading.unknown.get(Field::Compute.name()).map_or("its backend gives none", String::as_str);
    Some(format!("its load can't be read, so it counts as busy: {why}"))
}
