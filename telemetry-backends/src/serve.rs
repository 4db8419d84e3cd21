//! The backend's side of the lines.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufWriter, Write};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use crate::lines::{Answer, Op, Request};
use crate::worker::Worker;
use crate::{GpuProbe, ProbeError, Task};

/// A GPU that takes longer keeps its thread, and the GPUs after it get another.
const WAIT_FOR_A_GPU: Duration = Duration::from_millis(5);

/// Answers requests from `input` until it ends.
pub fn serve(probe: &mut dyn GpuProbe, input: impl BufRead, output: impl Write + Send + 'static) -> io::Result<()> {
    let output = Output(Arc::new(Mutex::new(BufWriter::new(output))));
    for text in input.lines() {
        let request: Request = serde_json::from_str(&text?)?;
        if request.op == Op::List {
            output.send(None, probe.list().map(Answer::Listed))?;
        }
        let mut tasks = VecDeque::new();
        for key in request.gpus {
            let task = if request.at_once { probe.task(request.op, &key) } else { None };
            match task {
                Some(task) => tasks.push_back((key, task)),
                None if request.op == Op::Describe => {
                    output.send(Some(key.clone()), probe.describe(&key).map(Answer::Described))?;
                }
                None => output.send(Some(key.clone()), probe.read(&key).map(Answer::Read))?,
            }
        }
        answer_on_threads(&Queue(Arc::new(Mutex::new(tasks))), &output)?;
    }
    Ok(())
}

/// Returns once every task has begun. Quick GPUs share one thread, as waking one for each would cost more than they do.
/// For the same reason their lines leave together: when the last is done, or after each wait for a slow one.
fn answer_on_threads(queue: &Queue, output: &Output) -> io::Result<()> {
    while queue.waiting() > 0 {
        let Some(worker) = Worker::take() else {
            queue.answer_next(output);
            output.flush()?;
            continue;
        };
        let (report_done, done) = mpsc::sync_channel(1);
        let its_queue = queue.clone();
        let its_output = output.clone();
        let mut waiting = queue.waiting();
        worker.run(Box::new(move || {
            while its_queue.answer_next(&its_output) {}
            // If the agent has hung up, the input ends too.
            let _ = its_output.flush();
            let _ = report_done.send(());
        }));
        loop {
            if done.recv_timeout(WAIT_FOR_A_GPU).is_ok() {
                worker.give_back();
                return Ok(());
            }
            output.flush()?;
            if queue.waiting() == waiting {
                break;
            }
            waiting = queue.waiting();
        }
    }
    output.flush()
}

/// The tasks that no thread has begun, each with its GPU's key.
#[derive(Clone)]
struct Queue(Arc<Mutex<VecDeque<(String, Task)>>>);

impl Queue {
    fn waiting(&self) -> usize {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    fn take(&self) -> Option<(String, Task)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop_front()
    }

    /// Says whether there was a task.
    fn answer_next(&self, output: &Output) -> bool {
        let Some((key, task)) = self.take() else { return false };
        let answer = task();
        // A driver tells an XID once, so that line must not be lost to a crash on the next GPU.
        let has_xids = matches!(&answer, Ok(Answer::Read(reading)) if !reading.xids.is_empty());
        let _ = if has_xids { output.send(Some(key), answer) } else { output.hold(Some(key), answer) };
        true
    }
}

#[derive(Clone)]
struct Output(Arc<Mutex<dyn Write + Send>>);

impl Output {
    /// Where GPUs take turns, each line leaves before the next GPU is touched. So the first missing one names the GPU
    /// that hung or crashed.
    fn send(&self, gpu: Option<String>, answer: Result<Answer, ProbeError>) -> io::Result<()> {
        self.hold(gpu, answer)?;
        self.flush()
    }

    fn hold(&self, gpu: Option<String>, answer: Result<Answer, ProbeError>) -> io::Result<()> {
        let mut line = Vec::new();
        answer.unwrap_or_else(Answer::Error).encode(gpu, &mut line)?;
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write_all(&line)
    }

    fn flush(&self) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).flush()
    }
}
