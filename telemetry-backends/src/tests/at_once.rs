//! Requests whose GPUs are worked on together.

use std::io::{self, BufRead};
use std::sync::{Arc, Barrier};

use crate::lines::{Answer, Op, Request};
use crate::{Description, GpuProbe, ProbeError, Reading, Task, serve};

/// The tasks of "a" and "b" each wait for the other. That of "quick" doesn't wait, and "c" has none.
struct WaitingGpus(Arc<Barrier>);

impl GpuProbe for WaitingGpus {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        Ok(vec!["a".into(), "b".into(), "c".into()])
    }

    fn describe(&mut self, _key: &str) -> Result<Description, ProbeError> {
        Ok(Description::default())
    }

    fn read(&mut self, _key: &str) -> Result<Reading, ProbeError> {
        Ok(Reading::asleep())
    }

    fn task(&mut self, _op: Op, key: &str) -> Option<Task> {
        if key == "c" {
            return None;
        }
        if key == "quick" {
            return Some(Box::new(|| Ok(Answer::Read(Reading::default()))));
        }
        let barrier = Arc::clone(&self.0);
        Some(Box::new(move || {
            barrier.wait();
            Ok(Answer::Read(Reading::default()))
        }))
    }
}

fn request(keys: &[&str]) -> String {
    let request = Request::new(Op::Read, keys.iter().map(ToString::to_string).collect());
    serde_json::to_string(&Request { at_once: true, ..request }).unwrap()
}

#[test]
fn a_gpu_at_work_holds_up_neither_the_rest_of_its_request_nor_the_next() {
    let input = [request(&["a", "c"]), request(&["b"])].join("\n");
    let (output, its_output) = io::pipe().unwrap();

    serve(&mut WaitingGpus(Arc::new(Barrier::new(2))), input.as_bytes(), its_output).unwrap();

    let text = io::read_to_string(output).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.remove(0), r#"{"v":1,"card":"c","reading":{"asleep":true}}"#);
    lines.sort_unstable();
    assert_eq!(lines, [r#"{"v":1,"card":"a","reading":{}}"#, r#"{"v":1,"card":"b","reading":{}}"#]);
}

#[test]
fn a_quick_gpus_line_leaves_while_the_next_gpu_is_still_at_work() {
    let barrier = Arc::new(Barrier::new(2));
    let (output, its_output) = io::pipe().unwrap();
    let mut lines = io::BufReader::new(output).lines().map(Result::unwrap);

    serve(&mut WaitingGpus(Arc::clone(&barrier)), request(&["quick", "a"]).as_bytes(), its_output).unwrap();

    assert_eq!(lines.next().unwrap(), r#"{"v":1,"card":"quick","reading":{}}"#);
    barrier.wait();
    assert_eq!(lines.next().unwrap(), r#"{"v":1,"card":"a","reading":{}}"#);
}
