//! The backend's side of the lines.

use std::io::{self, BufRead, Write};
use std::sync::mpsc;
use std::thread;

use crate::lines::{Answer, Op, Request};
use crate::{GpuProbe, ProbeError};

/// Answers requests from `input` until it ends.
pub fn serve(probe: &mut dyn GpuProbe, input: impl BufRead, output: impl Write) -> io::Result<()> {
    let mut writer = AnswerWriter { output, line: Vec::new() };
    for text in input.lines() {
        let request: Request = serde_json::from_str(&text?)?;
        if request.op == Op::List {
            writer.send(None, probe.list().map(Answer::Listed))?;
        } else if request.at_once {
            answer_at_once(probe, request, &mut writer)?;
        } else {
            answer_in_turn(probe, request.op, request.gpus, &mut writer)?;
        }
    }
    Ok(())
}

fn answer_in_turn(
    probe: &mut dyn GpuProbe,
    op: Op,
    keys: Vec<String>,
    writer: &mut AnswerWriter<impl Write>,
) -> io::Result<()> {
    for key in keys {
        let answer = match op {
            Op::Describe => probe.describe(&key).map(Answer::Described),
            _ => probe.read(&key).map(Answer::Read),
        };
        writer.send(Some(key), answer)?;
    }
    Ok(())
}

/// Gives each GPU a thread. Those that get none are done in turn afterwards.
fn answer_at_once(probe: &mut dyn GpuProbe, request: Request, writer: &mut AnswerWriter<impl Write>) -> io::Result<()> {
    let (sender, answers) = mpsc::channel();
    let mut without_thread = Vec::new();
    for key in request.gpus {
        let Some(task) = probe.task(request.op, &key) else {
            without_thread.push(key);
            continue;
        };
        let sender = sender.clone();
        let its_key = key.clone();
        let started = thread::Builder::new().spawn(move || sender.send((its_key, task())).is_ok());
        if started.is_err() {
            without_thread.push(key);
        }
    }
    drop(sender);
    for (key, answer) in answers {
        writer.send(Some(key), answer)?;
    }
    answer_in_turn(probe, request.op, without_thread, writer)
}

struct AnswerWriter<W> {
    output: W,
    /// Kept between lines, to save an allocation for each.
    line: Vec<u8>,
}

impl<W: Write> AnswerWriter<W> {
    /// Each line leaves before the next GPU is touched, so the first missing one names the GPU that hung or crashed.
    fn send(&mut self, gpu: Option<String>, answer: Result<Answer, ProbeError>) -> io::Result<()> {
        self.line.clear();
        answer.unwrap_or_else(Answer::Error).encode(gpu, &mut self.line)?;
        self.output.write_all(&self.line)?;
        self.output.flush()
    }
}
