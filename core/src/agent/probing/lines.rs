//! Matches a child's line to the request that it answers.

use serde::Deserialize;
use telemetry_types::lines::Answer;

use super::readers::{Question, Worker};
use crate::text::{printable, quoted};

const QUOTED_BYTES: usize = 80;

/// The key of the GPU that the line is about, if any, and the answer. The error follows the backend's name.
pub fn decode(worker: &Worker, line: &[u8]) -> Result<(Option<String>, Answer), String> {
    let Some(question) = question_of(worker, line) else {
        return Err(format!("wrote a line that wasn't asked for: {}", quote(line)));
    };
    match Answer::decode(line, question.op, question.key.as_deref()) {
        Ok(answer) => Ok((question.key.clone(), answer)),
        Err(problem) => Err(format!("gave a bad answer: {problem}; the line starts: {}", quote(line))),
    }
}

fn question_of<'a>(worker: &'a Worker, line: &[u8]) -> Option<&'a Question> {
    #[derive(Deserialize)]
    struct About {
        #[serde(rename = "card")]
        key: Option<String>,
    }
    if worker.has_threads
        && let Ok(about) = serde_json::from_slice::<About>(line)
    {
        return worker.unanswered.iter().find(|question| question.key == about.key);
    }
    worker.unanswered.front()
}

fn quote(line: &[u8]) -> String {
    quoted(&printable(&String::from_utf8_lossy(&line[..line.len().min(QUOTED_BYTES)])))
}
