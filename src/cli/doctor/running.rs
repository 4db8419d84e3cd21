//! What the running agent says. The service may see other devices, variables and files than this shell does.
//!
//! To add a check, give the status a warning or a hint, which is repeated here. For more than a sentence, add a function below.

use super::checks::{Causes, Checks, Finding};
use super::survey::can_be_lent;
use meris_core::status::{SessionState, Status, sessions_at_fault};

const NAME: &str = "agent";
const HIDDEN_GPUS: &str = "this shell sees GPUs that the agent doesn't; if that lasts over 30 s, its sandbox hides \
                           them: check the unit's DeviceAllow= and its user's groups, or the container's runtime class";

pub fn check(checks: &mut Checks, agent: &Status, survey: &Status) {
    if agent.ready {
        checks.add(NAME, Finding::Ok, summary(agent));
    }
    gpus_that_only_the_agent_lacks(checks, agent, survey);
    why_it_is_not_ready(checks, agent);
    withheld_gpus(checks, agent);
    for warning in agent.warnings.iter().chain(&agent.processes_hidden).chain(&agent.hints()) {
        if !checks.has_said(warning) {
            checks.add(NAME, Finding::Warning, warning);
        }
    }
}

fn summary(agent: &Status) -> String {
    let count = |state| agent.sessions.iter().filter(|session| session.state == state).count();
    // A bug report has no pid.
    let pid = if agent.pid > 0 { format!("pid {}, ", agent.pid) } else { String::new() };
    if agent.dry_run {
        return format!("{pid}in a dry run, so nothing is lent");
    }
    format!("{pid}{} connected, {} withheld", count(SessionState::Connected), count(SessionState::Withheld))
}

fn gpus_that_only_the_agent_lacks(checks: &mut Checks, agent: &Status, survey: &Status) {
    if !agent.gpus.iter().any(|gpu| gpu.lent || gpu.up) {
        if survey.gpus.iter().any(can_be_lent) {
            checks.add(NAME, Finding::Failed, HIDDEN_GPUS);
        }
        return;
    }
    if checks.has_failed("gpus") {
        return;
    }
    let mut causes = Causes::default();
    for gpu in agent.gpus.iter().filter(|gpu| gpu.is_down() && !checks.has_said(&gpu.id)) {
        let problem = gpu.problems.values().next().or(gpu.not_lent_reason.as_ref());
        causes.add(Finding::Failed, problem.map_or("it has no recent reading", String::as_str), &gpu.id);
    }
    checks.add_causes(NAME, causes);
}

/// As far as no check has said so, and it isn't by the owner's wish.
fn why_it_is_not_ready(checks: &mut Checks, agent: &Status) {
    let mut causes = Causes::default();
    if agent.sessions.is_empty() && !agent.all_released && !checks.has_failed("gpus") {
        causes.add(Finding::Failed, &agent.reasons.join("; "), "not ready");
    }
    for session in sessions_at_fault(agent.sessions.iter().collect()) {
        let is_explained = match session.state {
            SessionState::Released => true,
            SessionState::NoGpu => checks.has_failed("gpus"),
            _ => !session.detail.is_empty() && checks.has_said(&session.detail),
        };
        if !is_explained {
            let cause = if session.detail.is_empty() { session.state.name() } else { &session.detail };
            causes.add(Finding::Failed, cause, &session.name);
        }
    }
    checks.add_causes(NAME, causes);
}

fn withheld_gpus(checks: &mut Checks, agent: &Status) {
    let mut causes = Causes::default();
    for gpu in agent.gpus.iter().filter(|gpu| gpu.monitored && !gpu.released) {
        if let Some(why) = gpu.why_withheld() {
            causes.add(Finding::Warning, &format!("withheld: {why}"), &gpu.id);
        }
    }
    checks.add_causes(NAME, causes);
}
