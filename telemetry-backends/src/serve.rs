//! The back end's side of the lines.

use std::io::{self, BufRead, Write};

use crate::GpuProbe;
use crate::lines::{Answer, Op, Request};

/// Answers requests from `input` until it ends.
pub fn serve(probe: &mut dyn GpuProbe, input: impl BufRead, mut output: impl Write) -> io::Result<()> {
    let mut line = Vec::new();
    // Each line leaves before the next card is touched, so the first missing one names the card that hung or crashed.
    let mut send = |card: Option<String>, answer: Result<Answer, _>| {
        line.clear();
        answer.unwrap_or_else(Answer::Error).encode(card, &mut line)?;
        output.write_all(&line)?;
        output.flush()
    };
    for text in input.lines() {
        let request: Request = serde_json::from_str(&text?)?;
        if request.op == Op::List {
            send(None, probe.list().map(Answer::Listed))?;
            continue;
        }
        for key in request.cards {
            let answer = match request.op {
                Op::Describe => probe.describe(&key).map(Answer::Described),
                _ => probe.read(&key).map(Answer::Read),
            };
            send(Some(key), answer)?;
        }
    }
    Ok(())
}
