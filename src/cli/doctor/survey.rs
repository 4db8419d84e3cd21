//! The GPUs and the tokens, as an agent that is started from this shell finds them.

use telemetry_backends::Field;

use super::checks::{Causes, Checks, Finding};
use meris_core::status::{GpuReport, GpuState, SessionState, Status};

pub fn check_gpus(checks: &mut Checks, survey: &Status) {
    if survey.all_released {
        return checks.add("gpus", Finding::Warning, "every GPU is released; run `meris-agent resume` to lend again");
    }
    let lendable = survey.gpus.iter().filter(|gpu| can_be_lent(gpu)).count();
    if lendable == 0 && !survey.gpus.iter().any(|gpu| gpu.released) {
        return explain_why_there_is_no_gpu(checks, survey);
    }
    if lendable > 0 {
        checks.add("gpus", Finding::Ok, format_args!("{lendable} of {} can be lent", survey.gpus.len()));
    }

    let mut causes = Causes::default();
    for gpu in &survey.gpus {
        if let Some((finding, cause)) = problem_of(gpu) {
            causes.add(finding, &cause, &gpu.id);
        }
    }
    checks.add_causes("gpus", causes);

    let mut unidentified = Causes::default();
    for backend in &survey.backends {
        for (key, problem) in backend.unidentified.iter().filter(|(_, problem)| !checks.has_said(problem)) {
            unidentified.add(Finding::Failed, problem, &format!("{} GPU {key}", backend.name));
        }
    }
    checks.add_causes("gpus", unidentified);
}

/// Whether a rule withholds it is for the running agent to say.
pub fn can_be_lent(gpu: &GpuReport) -> bool {
    gpu.lent || gpu.state == GpuState::Withheld
}

fn explain_why_there_is_no_gpu(checks: &mut Checks, survey: &Status) {
    let mut causes = Causes::default();
    for session in survey.sessions.iter().filter(|session| session.state == SessionState::NoGpu) {
        causes.add(Finding::Failed, &session.detail, &session.name);
    }
    if causes.is_empty() {
        checks.add("gpus", Finding::Failed, survey.reasons.join("; "));
    } else {
        checks.add_causes("gpus", causes);
    }
}

fn problem_of(gpu: &GpuReport) -> Option<(Finding, String)> {
    if can_be_lent(gpu) {
        return load_problem(gpu).map(|problem| (Finding::Failed, problem));
    }
    let reason = gpu.not_lent_reason.clone()?;
    let is_unreadable = gpu.passed_over.as_deref() == Some("unreadable");
    // A GPU that only the PCI bus has ever shown may be without a driver on purpose, as for passthrough.
    if gpu.is_down() || (is_unreadable && gpu.backend.as_deref() != Some("sysfs")) {
        return Some((Finding::Failed, reason));
    }
    let has_no_load = gpu.passed_over.as_deref() == Some("load_unsupported");
    if gpu.released || is_unreadable || has_no_load { Some((Finding::Warning, reason)) } else { None }
}

/// A GPU that should give its load and doesn't is in its session, and is never offered.
fn load_problem(gpu: &GpuReport) -> Option<String> {
    let reading = gpu.reading.as_ref()?;
    if reading.asleep || reading.load_unsupported || reading.compute_percent.is_some() {
        return None;
    }
    let why = reading.unknown.get(Field::Compute.name()).map_or("its backend gives none", String::as_str);
    Some(format!("its load can't be read, so it counts as busy: {why}"))
}

pub fn check_tokens(checks: &mut Checks, survey: &Status) {
    let mut causes = Causes::default();
    for session in survey.sessions.iter().filter(|session| session.state.needs_an_operator()) {
        causes.add(Finding::Failed, &session.detail, &session.name);
    }
    if !causes.is_empty() {
        return checks.add_causes("token", causes);
    }
    let has_a_token = |state| matches!(state, SessionState::Connecting | SessionState::Withheld);
    match survey.sessions.iter().filter(|session| has_a_token(session.state)).count() {
        0 => checks.add("token", Finding::Skipped, "there is no GPU to pair"),
        stored => checks.add("token", Finding::Ok, format_args!("{stored} stored")),
    }
}
