//! Names for the processes that hold this machine's GPUs.

use std::fs;
use std::path::Path;

use meris_core::status::Status;
use meris_core::text::printable;

/// The kernel gives the host's PID namespace this fixed number.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// Only for a status from this machine. A process that we may not see keeps its bare pid.
pub fn add(status: &mut Status) {
    add_from(Path::new("/proc"), status);
}

fn add_from(proc: &Path, status: &mut Status) {
    if !shares_our_pids(proc, status) {
        return;
    }
    for gpu in &mut status.gpus {
        for process in gpu.reading.iter().flat_map(|reading| reading.processes.iter().flatten()) {
            if let Some(name) = name(proc, &process.pid.to_string()) {
                gpu.process_names.insert(process.pid, name);
            }
        }
    }
}

/// In a container the same number means another process, and a wrong name is worse than none.
fn shares_our_pids(proc: &Path, status: &Status) -> bool {
    let we_are_on_the_host =
        fs::read_link(proc.join("self/ns/pid")).is_ok_and(|id| id == Path::new(HOST_PID_NAMESPACE));
    // An agent in a container tells a pid that is some other program's here.
    let agent = name(proc, &status.pid.to_string());
    we_are_on_the_host && (agent.is_none() || agent == name(proc, "self"))
}

fn name(proc: &Path, pid: &str) -> Option<String> {
    let name = fs::read(proc.join(pid).join("comm")).ok()?;
    Some(printable(&String::from_utf8_lossy(&name))).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The names of pids 20 and 21, as seen from `namespace`, for an agent that says that it is `agent_pid`.
    fn names(namespace: &str, agent_pid: u32) -> Vec<Option<String>> {
        let proc = tempfile::tempdir().unwrap();
        for (pid, name) in [("self", "meris-agent"), ("1", "systemd"), ("10", "meris-agent"), ("20", "py\x1bthon")] {
            fs::create_dir_all(proc.path().join(pid).join("ns")).unwrap();
            fs::write(proc.path().join(pid).join("comm"), format!("{name}\n")).unwrap();
        }
        std::os::unix::fs::symlink(namespace, proc.path().join("self/ns/pid")).unwrap();
        let gpu = json!({"reading": {"processes": [{"pid": 20}, {"pid": 21}]}});
        let mut status = crate::ui::fixtures::read(&json!({"ready": true, "pid": agent_pid, "gpus": [gpu]}));
        add_from(proc.path(), &mut status);
        vec![status.gpus[0].process_names.get(&20).cloned(), status.gpus[0].process_names.get(&21).cloned()]
    }

    #[test]
    fn on_the_host_each_visible_process_gets_a_clean_name() {
        assert_eq!(names(HOST_PID_NAMESPACE, 10), [Some("py thon".into()), None]);
    }

    #[test]
    fn no_name_is_guessed_if_we_or_the_agent_are_in_a_container() {
        assert_eq!(names("pid:[4026532999]", 10), [None, None]);
        assert_eq!(names(HOST_PID_NAMESPACE, 1), [None, None]);
    }
}
