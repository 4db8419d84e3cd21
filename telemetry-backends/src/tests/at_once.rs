//! Requests whose GPUs are worked on together.

use std::sync::{Arc, Barrier};

use crate::lines::{Answer, Op, Request};
use crate::{Description, GpuProbe, ProbeError, Reading, Task, serve};

/// The tasks of "a" and "b" each wait for the other. "c" has none.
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
        let barrier = Arc::clone(&self.0);
        Some(Box::new(move || {
            barrier.wait();
            Ok(Answer::Read(Reading::default()))
        }))
    }
}

#[test]
fn tasks_run_together_and_a_gpu_without_one_is_read_after_them() {
    let mut request = Request::new(Op::Read, vec!["c".into(), "a".into(), "b".into()]);
    request.at_once = true;
    let input = serde_json::to_vec(&request).unwrap();
    let mut output = Vec::new();

    serve(&mut WaitingGpus(Arc::new(Barrier::new(2))), &input[..], &mut output).unwrap();

    let text = String::from_utf8(output).unwrap();
    let mut lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.pop(), Some(r#"{"v":1,"card":"c","reading":{"asleep":true}}"#));
    lines.sort_unstable();
    assert_eq!(lines, [r#"{"v":1,"card":"a","reading":{}}"#, r#"{"v":1,"card":"b","reading":{}}"#]);
}
