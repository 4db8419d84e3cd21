//! The head of `status`: whether the agent is ready, the hours offered, and all that needs the owner.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::Squeeze;
use crate::ui::pages::Page;
use crate::ui::totals::Totals;
use crate::ui::{explain, lines, style, units};
use meris_core::status::{SessionReport, SessionState, Status};

/// On a page that is short of lines.
const MOST_NOTICES: usize = 3;

/// A sentence behind a label such as `warning: `.
type Notice = (Line<'static>, String);

pub(super) fn add(page: &mut Page, status: &Status, squeeze: Squeeze) {
    let totals = Totals::of([status]);
    page.paragraph(lines::join([explain::verdict(status).into(), ": ".into(), totals.line()]));
    if let Some(hours) = hours(status, totals) {
        page.paragraph(hours);
    }
    let mut notices = notices(status);
    if squeeze >= Squeeze::TwoLines && notices.len() > MOST_NOTICES {
        let more = notices.len() - MOST_NOTICES;
        notices.truncate(MOST_NOTICES);
        notices.push((Line::default(), format!("and {more} more, which --verbose shows")));
    }
    for (label, sentence) in notices {
        page.labelled(label, sentence);
    }
}

fn hours(status: &Status, totals: Totals) -> Option<String> {
    let (verb, recent, since_start) = if status.dry_run {
        ("would have been offered", status.seconds_dry_run, totals.seconds_dry_run)
    } else {
        ("offered", status.seconds_offered, totals.seconds_offered)
    };
    if let Some(recent) = recent {
        let today = units::hours(Some(recent.today));
        let week = units::hours(Some(recent.last_7_days));
        return Some(format!("{today} GPU-hours {verb} today, {week} in the last 7 days"));
    }
    // No history is kept.
    let uptime = units::duration(Duration::from_secs(status.uptime_seconds));
    Some(format!("{} GPU-hours {verb} since the start, {uptime} ago", units::hours(Some(since_start?))))
}

/// The most pressing first.
fn notices(status: &Status) -> Vec<Notice> {
    let label = |word: &'static str, style| Line::from(vec![Span::styled(word, style), ": ".into()]);
    let mut notices = Vec::new();
    for reason in each_cause_once(&status.reasons) {
        notices.push((label("problem", style::BAD.bold()), reason));
    }
    // The agent is ready while another session works, so the reasons don't have these.
    if status.ready {
        let waiting = status.sessions.iter().filter(|session| session.state == SessionState::Backoff);
        for sentence in each_cause_once(&Vec::from_iter(waiting.map(SessionReport::describe))) {
            notices.push((label("warning", style::NOTICE.bold()), sentence));
        }
    }
    for warning in &status.warnings {
        notices.push((label("warning", style::NOTICE.bold()), warning.clone()));
    }
    notices
}

/// Sentences that differ only in their first word, a session's name, become one.
fn each_cause_once(sentences: &[String]) -> Vec<String> {
    let cause = |sentence: &str| sentence.split_once(' ').map(|(_name, cause)| cause.to_owned());
    let mut groups: Vec<(&String, usize)> = Vec::new();
    for sentence in sentences {
        match groups.iter_mut().find(|(first, _)| cause(first) == cause(sentence)) {
            Some((_, others)) => *others += 1,
            None => groups.push((sentence, 0)),
        }
    }
    let say = |(first, others): (&String, usize)| match first.split_once(' ') {
        Some((name, cause)) if others > 0 => format!("{name}, like {}, {cause}", units::count(others, "other session")),
        _ => first.clone(),
    };
    groups.into_iter().map(say).collect()
}
