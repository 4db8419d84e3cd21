//! Decides which lines of a codes sheet to spend, and under which names.

use std::collections::{HashMap, HashSet};

use super::report::{LineReport, Verdict};
use crate::config_loader::check_name;
use crate::sheets::codes::Entry;
use crate::sheets::names::{gpu_name, host_of_gpu};
use crate::sheets::tokens_text::can_hold_name;
use meris_core::config::Mode;
use meris_core::protocol::Code;
use meris_core::text::printable;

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
pub fn plan(entries: Vec<(usize, Entry)>, mode: Mode, enrolled: &HashSet<String>) -> Result<Plan, String> {
    let mut plan = Plan::default();
    let mut names = Names::new(&entries, mode, enrolled)?;
    let mut first_line_of_code = HashMap::new();
    let mut job_of_name: HashMap<String, usize> = HashMap::new();
    for (line, entry) in entries {
        let (name, code) = match entry {
            Entry::Named { name, code } => (names.next(&name), code),
            Entry::Unnamed(_) => {
                plan.settled.push(LineReport::new(line, None, Verdict::Unnamed, "it names no host"));
                continue;
            }
            Entry::NotUnderstood { name, problem } => {
                // It keeps its place, so that mending a mistyped code renames no other GPU.
                names.next(&name);
                plan.settled.push(LineReport::new(line, None, Verdict::Skipped, problem));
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
    Ok(plan)
}

/// A code is not spent on a name under which no host could find its token.
fn check(name: &str) -> Result<(), String> {
    check_name(name)?;
    if !can_hold_name(name) {
        return Err("a sheet of tokens can't hold this name".into());
    }
    Ok(())
}

struct Names {
    mode: Mode,
    /// The names in the sheet that are a GPU's already, such as `rig-gpu0`, in lower case.
    of_gpus: HashSet<String>,
    /// By host, in lower case.
    lines_so_far: HashMap<String, usize>,
}

impl Names {
    /// Fails where a name such as `lab-gpu1` could be a host's or a GPU's.
    fn new(entries: &[(usize, Entry)], mode: Mode, enrolled: &HashSet<String>) -> Result<Self, String> {
        let mut names = Self { mode, of_gpus: HashSet::new(), lines_so_far: HashMap::new() };
        if mode == Mode::PerHost {
            return Ok(names);
        }
        let mut named_lines = Vec::new();
        let mut counts: HashMap<String, usize> = HashMap::new();
        for (line, entry) in entries {
            if let Entry::Named { name, .. } | Entry::NotUnderstood { name, .. } = entry {
                named_lines.push((line, name.to_lowercase()));
                *counts.entry(name.to_lowercase()).or_default() += 1;
            }
        }
        for (line, name) in named_lines {
            let Some(host) = host_of_gpu(&name) else { continue };
            // GPUs are numbered from 0 and have one line each, while a host has a line for each of its GPUs.
            let first_gpu = gpu_name(host, 0);
            let fits_a_gpu = counts.contains_key(&first_gpu) || enrolled.contains(&first_gpu);
            let fits_a_host = counts[&name] > 1 || enrolled.contains(&gpu_name(&name, 0));
            if fits_a_gpu == fits_a_host {
                let name = printable(&name);
                return Err(format!(
                    "{name} on line {line} could be a host or a GPU; give each GPU one line with its whole name, \
                     from HOST-gpu0 up, as in {name}-gpu0 for a host of that name"
                ));
            }
            if fits_a_gpu {
                names.of_gpus.insert(name);
            }
        }
        Ok(names)
    }

    /// The device's name for this host's next line.
    fn next(&mut self, host: &str) -> String {
        if self.mode == Mode::PerHost || self.of_gpus.contains(&host.to_lowercase()) {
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
    use crate::sheets::codes::{Guess, entries};
    use crate::sheets::table::Table;

    fn plan_of(sheet: impl Into<Vec<u8>>, mode: Mode, enrolled: &[&str]) -> Result<Plan, String> {
        let enrolled = enrolled.iter().map(|name| name.to_string()).collect();
        plan(entries(&Table::new(sheet).unwrap(), Guess::Refused).map(Result::unwrap).collect(), mode, &enrolled)
    }

    /// The jobs as `name:lines`, and the other lines' details.
    fn planned(sheet: impl Into<Vec<u8>>, mode: Mode, enrolled: &[&str]) -> (Vec<String>, Vec<String>) {
        let plan = plan_of(sheet, mode, enrolled).unwrap();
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
            "3: it is not a name and XXXX-XXXX, with the sheet's separator",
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
        let sheet = [&b"code,name\nAAAA-0001,#7\nAAAA-0002,h\xf4te\nAAAA-0003,"[..], &[b'x'; 250]].concat();
        let (jobs, settled) = planned(sheet, Mode::PerCard, &[]);
        assert!(jobs.is_empty());
        assert_eq!(settled.len(), 3);
        assert!(settled[1].contains("not UTF-8"));
    }

    #[test]
    fn a_gpus_name_is_kept_and_a_host_that_only_looks_like_one_gets_its_ending() {
        let jobs = |sheet: &str, enrolled: &[&str]| planned(sheet, Mode::PerCard, enrolled).0;
        assert_eq!(jobs("a-GPU1,AAAA-0001\na-gpu0,AAAA-0002", &[]), ["a-GPU1:[1]", "a-gpu0:[2]"]);
        assert_eq!(jobs("a-gpu1,AAAA-0001", &["a-gpu0"]), ["a-gpu1:[1]"]);
        assert_eq!(jobs("a-gpu1-gpu0,AAAA-0001", &[]), ["a-gpu1-gpu0:[1]"]);
        assert_eq!(jobs("a-gpu1,AAAA-0001\na-gpu1,AAAA-0002", &[]), ["a-gpu1-gpu0:[1]", "a-gpu1-gpu1:[2]"]);
        assert_eq!(jobs("a-gpu01,AAAA-0001", &[]), ["a-gpu01-gpu0:[1]"]);
    }

    #[test]
    fn a_name_that_could_be_a_host_or_a_gpu_spends_nothing() {
        for sheet in ["a-gpu1,AAAA-0001", "a-gpu0,AAAA-0001\na-gpu0,AAAA-0002"] {
            let problem = plan_of(sheet, Mode::PerCard, &[]).err().unwrap();
            assert!(problem.contains("on line 1 could be a host or a GPU"), "{problem}");
        }
    }
}
