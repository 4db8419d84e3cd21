//! The backend's side of the lines.

use std::collections::VecDeque;
use std::io::{self, BufRead, Write};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use crate::lines::{Answer, Op, Request};
use crate::worker::Worker;
use crate::{GpuProbe, ProbeError, Task};

/// A GPU that takes longer keeps its thread, and the GPUs after it get another.
const WAIT_FOR_A_GPU: Duration = Duration::from_millis(5);

/// Answers requests from `input` until it ends.
pub fn serve(probe: &mut dyn GpuProbe, input: impl BufRead, output: impl Write + Send + 'static) -> io::Result<()> {
    let output = Output(Arc::new(Mutex::new(output)));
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
        answer_on_threads(&Queue(Arc::new(Mutex::new(tasks))), &output);
    }
    Ok(())
}

/// Returns once every task has begun. Quick GPUs share one thread, as waking one for each would cost more than they do.
fn answer_on_threads(queue: &Queue, output: &Output) {
    while queue.waiting() > 0 {
        let Some(worker) = Worker::take() else { return queue.answer_all(output) };
        let (report_done, done) = mpsc::sync_channel(1);
        let its_queue = queue.clone();
        let its_output = output.clone();
        let mut waiting = queue.waiting();
        worker.run(Box::new(move || {
            its_queue.answer_all(&its_output);
            let _ = report_done.send(());
        }));
        loop {
            if done.recv_timeout(WAIT_FOR_A_GPU).is_ok() {
                return worker.give_back();
            }
            if queue.waiting() == waiting {
                break;
            }
            waiting = queue.waiting();
        }
    }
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

    fn answer_all(&self, output: &Output) {
        while let Some((key, task)) = self.take() {
            // If the agent has hung up, the input ends too.
            let _ = output.send(Some(key), task());
        }
    }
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
