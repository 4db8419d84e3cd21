//! The back end's side of the lines.

use std::io::{self, BufRead, Write};

use crate::lines::{Answer, Op, Request};
use crate::{GpuProbe, ProbeError};

/// Answers requests from `input` until it ends.
pub fn serve(probe: &mut dyn GpuProbe, input: impl BufRead, output: impl Write) -> io::Result<()> {
    let mut writer = AnswerWriter { output, line: Vec::new() };
    for text in input.lines() {
        let request: Request = serde_json::from_str(&text?)?;
        match request.op {
            Op::List => writer.send(None, probe.list().map(Answer::Listed))?,
            Op::Describe => {
                for key in request.cards {
                    let answer = probe.describe(&key).map(Answer::Described);
                    writer.send(Some(key), answer)?;
                }
            }
            Op::Read => {
                for key in request.cards {
                    let answer = probe.read(&key).map(Answer::Read);
                    writer.send(Some(key), answer)?;
                }
            }
        }
    }
    Ok(())
}

struct AnswerWriter<W> {
    output: W,
    /// Kept between lines, to save an allocation for each.
    line: Vec<u8>,
}

impl<W: Write> AnswerWriter<W> {
    /// Each line leaves before the next card is touched, so the first missing one names the card that hung or crashed.
    fn send(&mut self, card: Option<String>, answer: Result<Answer, ProbeError>) -> io::Result<()> {
        self.line.clear();
        answer.unwrap_or_else(Answer::Error).encode(card, &mut self.line)?;
        self.output.write_all(&self.line)?;
        self.output.flush()
    }
}
