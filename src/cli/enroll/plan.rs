//! Decides which lines of a codes sheet to spend, and under which names.

use std::collections::{HashMap, HashSet};

use super::report::{LineReport, Verdict};
use crate::config_loader::check_name;
use crate::sheets::codes::Entry;
use crate::sheets::tokens::gpu_name;
use crate::sheets::tokens_text::can_hold_name;
use meris_core::config::Mode;
use meris_core::protocol::Code;

/// A device to make.
pub struct Job {
    pub name: String,
    /// Each with its line's number. A later one is sent only if those before it are refused.
    pub codes: Vec<(usize, Code)>,
}

#[derive(Default)]
pub struct Plan {
    pub jobs: Vec<Job>,
    /// The lines that are settled without asking the server.
    pub settled: Vec<LineReport>,
}

/// `enrolled` holds the names that have a token already, in lower case.
pub fn plan(entries: Vec<(usize, Entry)>, mode: Mode, enrolled: &HashSet<String>) -> Plan {
    let mut plan = Plan::default();
    let mut names = Names { mode, lines_so_far: HashMap::new() };
    let mut first_line_of_code = HashMap::new();
    let mut job_of_name: HashMap<String, usize> = HashMap::new();
    for (line, entry) in entries {
        let (name, code) = match entry {
            Entry::Named { name, code } => (names.next(&name), code),
            Entry::Unnamed(_) => {
                plan.settled.push(LineReport::new(line, None, Verdict::Unnamed, "it names no host"));
                continue;
            }
            Entry::NotUnderstood { name } => {
                // It keeps its place, so that mending a mistyped code renames no other GPU.
                names.next(&name);
                plan.settled.push(LineReport::new(line, None, Verdict::Skipped, "it is not NAME,XXXX-XXXX"));
                continue;
            }
        };
        let first_line = *first_line_of_code.entry(code.clone()).or_insert(line);
        let key = name.to_lowercase();
        if enrolled.contains(&key) {
            plan.settled.push(LineReport::new(line, Some(&name), Verdict::Skipped, "the output has its token"));
        } else if let Err(problem) = check(&name) {
            plan.settled.push(LineReport::new(line, Some(&name), Verdict::Skipped, &problem));
        } else if first_line != line {
            let problem = format!("line {first_line} has the same code");
            plan.settled.push(LineReport::new(line, Some(&name), Verdict::Skipped, &problem));
        } else if let Some(job) = job_of_name.get(&key) {
            plan.jobs[*job].codes.push((line, code));
        } else {
            job_of_name.insert(key, plan.jobs.len());
            plan.jobs.push(Job { name, codes: vec![(line, code)] });
        }
    }
    plan
}

/// A code is not spent on a name under which no host could find its token.
fn check(name: &str) -> Result<(), String> {
    check_name(name)?;
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err("the name is not UTF-8; save the sheet as CSV UTF-8".into());
    }
    if !can_hold_name(name) {
        return Err("a sheet of tokens can't hold this name".into());
    }
    Ok(())
}

struct Names {
    mode: Mode,
    /// By host, in lower case.
    lines_so_far: HashMap<String, usize>,
}

impl Names {
    /// The device's name for this host's next line.
    fn next(&mut self, host: &str) -> String {
        if self.mode == Mode::PerHost {
            return host.to_owned();
        }
        let position = self.lines_so_far.entry(host.to_lowercase()).or_default();
        let name = gpu_name(host, *position);
        *position += 1;
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sheets::codes::entries;

    /// The jobs as `name:lines`, and the other lines' details.
    fn planned(sheet: &str, mode: Mode, enrolled: &[&str]) -> (Vec<String>, Vec<String>) {
        let enrolled = enrolled.iter().map(|name| name.to_string()).collect();
        let plan = plan(entries(sheet).unwrap().collect(), mode, &enrolled);
        let lines = |job: &Job| job.codes.iter().map(|(line, _)| *line).collect::<Vec<_>>();
        let jobs = plan.jobs.iter().map(|job| format!("{}:{:?}", job.name, lines(job))).collect();
        (jobs, plan.settled.iter().map(|report| format!("{}: {}", report.line, report.detail)).collect())
    }

    #[test]
    fn every_line_of_a_host_keeps_its_position() {
        let sheet = "a,AAAA-0001\nb,AAAA-0002\nA,AAAA-003\na,AAAA-0002\na,AAAA-0005\nAAAA-0006";
        let (jobs, settled) = planned(sheet, Mode::PerCard, &["a-gpu0"]);
        assert_eq!(jobs, ["b-gpu0:[2]", "a-gpu3:[5]"]);
        let expected = [
            "1: the output has its token",
            "3: it is not NAME,XXXX-XXXX",
            "4: line 2 has the same code",
            "6: it names no host",
        ];
        assert_eq!(settled, expected);
    }

    #[test]
    fn a_host_with_several_lines_is_one_device() {
        assert_eq!(planned("a,AAAA-0001\nb,AAAA-0002\nA,AAAA-0003", Mode::PerHost, &[]).0, ["a:[1, 3]", "b:[2]"]);
    }

    #[test]
    fn no_code_is_spent_on_a_name_that_could_not_be_looked_up() {
        let sheet = format!("code,name\nAAAA-0001,#7\nAAAA-0002,h\u{fffd}te\nAAAA-0003,{}", "x".repeat(250));
        let (jobs, settled) = planned(&sheet, Mode::PerCard, &[]);
        assert!(jobs.is_empty());
        assert_eq!(settled.len(), 3);
    }
}
