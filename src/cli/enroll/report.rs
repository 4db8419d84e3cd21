//! What became of each line of the sheet.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use strum::{IntoStaticStr, VariantArray};

use meris_core::text::printable;

/// Of the lines that share a verdict and a cause, the text names this many. JSON names them all.
const MAX_LINES_NAMED: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Paired,
    Skipped,
    Unnamed,
    Refused,
    /// The server didn't judge the code, so it is worth another run.
    Failed,
}

impl Verdict {
    fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Serialize)]
pub struct LineReport {
    pub line: usize,
    pub name: Option<String>,
    pub result: Verdict,
    pub detail: String,
    /// A reply was lost, so the server may have made a device whose token we didn't get.
    pub may_be_spent: bool,
}

impl LineReport {
    pub fn new(line: usize, name: Option<&str>, result: Verdict, detail: &str) -> Self {
        Self { line, name: name.map(printable), result, detail: detail.to_owned(), may_be_spent: false }
    }

    fn place(&self) -> String {
        match &self.name {
            Some(name) => format!("{name} (line {})", self.line),
            None => format!("line {}", self.line),
        }
    }
}

pub struct Report {
    lines: Vec<LineReport>,
}

impl Report {
    pub fn new(mut lines: Vec<LineReport>) -> Self {
        lines.sort_by_key(|report| report.line);
        Self { lines }
    }

    pub fn is_success(&self) -> bool {
        self.count(Verdict::Refused) == 0 && self.count(Verdict::Failed) == 0
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.lines.iter().filter(|report| report.result == verdict).count()
    }

    pub fn json(&self, output: &Path) -> Value {
        let mut json = json!({"output": output.to_string_lossy(), "lines": self.lines});
        for &verdict in Verdict::VARIANTS {
            json[verdict.name()] = json!(self.count(verdict));
        }
        json
    }

    pub fn text(&self, output: &Path) -> String {
        let mut groups: BTreeMap<(Verdict, &str), Vec<&LineReport>> = BTreeMap::new();
        for report in self.lines.iter().filter(|report| report.result != Verdict::Paired) {
            groups.entry((report.result, &report.detail)).or_default().push(report);
        }
        let mut text = Vec::new();
        for ((verdict, detail), reports) in groups {
            text.push(format!("{}: {}: {detail}", verdict.name(), places(&reports)));
        }
        text.extend(self.advice());
        let count = |verdict: &Verdict| format!("{} {}", self.count(*verdict), verdict.name());
        let counts: Vec<_> = Verdict::VARIANTS.iter().map(count).collect();
        text.push(format!("{}; the tokens are in {}", counts.join(", "), output.display()));
        text.join("\n")
    }

    fn advice(&self) -> Vec<String> {
        let mut advice = Vec::new();
        let in_doubt: Vec<_> = self.lines.iter().filter(|report| report.may_be_spent).collect();
        if !in_doubt.is_empty() {
            advice.push(format!(
                "A reply was lost, in this run or an earlier one, so a code may have been spent, for: {}. If the \
                 dashboard shows more devices of that name than the output has tokens, one is orphaned: remove it there.",
                places(&in_doubt)
            ));
        }
        if self.count(Verdict::Refused) > 0 {
            advice.push("Put a new code on each refused line, and run this again.".into());
        }
        if self.count(Verdict::Failed) > 0 {
            advice.push("Run this again to retry the failed lines. A code lives 15 minutes.".into());
        }
        advice
    }
}

fn places(reports: &[&LineReport]) -> String {
    let named: Vec<_> = reports.iter().take(MAX_LINES_NAMED).map(|report| report.place()).collect();
    match reports.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more (--json lists them all)", named.join(", ")),
    }
}
