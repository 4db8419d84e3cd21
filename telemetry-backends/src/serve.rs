//! The backend's side of the lines.

use std::io::{self, BufRead, Write};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use crate::lines::{Answer, Op, Request};
use crate::worker::Worker;
use crate::{GpuProbe, ProbeError};

/// A GPU that takes longer keeps its thread, and the next GPU gets another.
const WAIT_FOR_A_GPU: Duration = Duration::from_millis(5);

/// Answers requests from `input` until it ends.
pub fn serve(probe: &mut dyn GpuProbe, input: impl BufRead, output: impl Write + Send + 'static) -> io::Result<()> {
    let output = Output(Arc::new(Mutex::new(output)));
    for text in input.lines() {
        let request: Request = serde_json::from_str(&text?)?;
        if request.op == Op::List {
            output.send(None, probe.list().map(Answer::Listed))?;
        }
        for key in request.gpus {
            if request.at_once && answer_on_a_thread(probe, request.op, &key, &output) {
                continue;
            }
            let answer = match request.op {
                Op::Describe => probe.describe(&key).map(Answer::Described),
                _ => probe.read(&key).map(Answer::Read),
            };
            output.send(Some(key), answer)?;
        }
    }
    Ok(())
}

/// False if the backend has no task for the GPU, or no thread can be started.
fn answer_on_a_thread(probe: &mut dyn GpuProbe, op: Op, key: &str, output: &Output) -> bool {
    let Some(task) = probe.task(op, key) else { return false };
    let Some(worker) = Worker::take() else { return false };
    let (report_done, done) = mpsc::sync_channel(1);
    let output = output.clone();
    let key = key.to_owned();
    worker.run(Box::new(move || {
        // If the agent has hung up, the input ends too.
        let _ = output.send(Some(key), task());
        let _ = report_done.send(());
    }));
    if done.recv_timeout(WAIT_FOR_A_GPU).is_ok() {
        worker.give_back();
    }
    true
}

#[derive(Clone)]
struct Output(Arc<Mutex<dyn Write + Send>>);

impl Output {
    /// Each line leaves before the next GPU is touched, so the first missing one names the GPU that hung or crashed.
    fn send(&self, gpu: Option<String>, answer: Result<Answer, ProbeError>) -> io::Result<()> {
        let mut line = Vec::new();
        answer.unwrap_or_else(Answer::Error).encode(gpu, &mut line)?;
        let mut output = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        output.write_all(&line)?;
        output.flush()
    }
}
