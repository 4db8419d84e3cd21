//! Matches a child's line to the request that it answers.

use serde::Deserialize;
use telemetry_types::lines::Answer;

use super::readers::Job;
use crate::text::printable;

const QUOTED_BYTES: usize = 80;

/// The key of the GPU that the line is about, if any, and the answer. The error follows the backend's name.
pub fn decode(job: Option<&Job>, line: &[u8]) -> Result<(Option<String>, Answer), String> {
    let Some(job) = job else { return Err(format!("wrote a line that wasn't asked for: {}", quote(line))) };
    let key = expected_key(job, line);
    match Answer::decode(line, job.op, key) {
        Ok(answer) => Ok((key.map(str::to_owned), answer)),
        Err(problem) => Err(format!("gave a bad answer: {problem}; the line starts: {}", quote(line))),
    }
}

fn expected_key<'a>(job: &'a Job, line: &[u8]) -> Option<&'a str> {
    #[derive(Deserialize)]
    struct About {
        #[serde(rename = "card")]
        gpu: String,
    }
    if job.at_once
        && let Ok(about) = serde_json::from_slice::<About>(line)
        && let Some(key) = job.unanswered().find(|key| *key == about.gpu)
    {
        return Some(key);
    }
    job.unanswered().next()
}

fn quote(line: &[u8]) -> String {
    printable(&String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)]))
}
