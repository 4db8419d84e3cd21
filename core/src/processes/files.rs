//! The text of the files in `/proc`, as proc(5) gives it.

use crate::text::printable_up_to;

/// `PF_KTHREAD` among a process's flags.
const KERNEL_THREAD: u64 = 0x0020_0000;
const CONTAINER_ID_DIGITS: usize = 64;
/// As `docker ps` shows them.
const CONTAINER_ID_DIGITS_SHOWN: usize = 12;
const MAX_CONTAINER_NAME_CHARS: usize = 64;

#[derive(Debug, PartialEq)]
pub struct Stat {
    pub comm: String,
    pub parent: u32,
    /// It tells the process from an earlier one with the same pid.
    pub started: u64,
    /// Its first thread has ended. Others may run on.
    pub has_ended: bool,
    pub threads: u32,
    pub is_kernel_thread: bool,
}

impl Stat {
    pub fn parse(text: &str) -> Option<Self> {
        // The name may hold spaces and brackets itself.
        let (_pid, rest) = text.split_once('(')?;
        let (comm, rest) = rest.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        // By proc(5)'s numbers, in which the pid is 1 and the name is 2.
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            comm: comm.to_owned(),
            has_ended: matches!(field(3)?, "Z" | "X"),
            parent: field(4)?.parse().ok()?,
            is_kernel_thread: field(9)?.parse::<u64>().ok()? & KERNEL_THREAD != 0,
            threads: field(20)?.parse().ok()?,
            started: field(22)?.parse().ok()?,
        })
    }
}

/// The pid that was handed out last.
pub fn newest_pid(loadavg: &str) -> Option<u32> {
    loadavg.split_whitespace().nth(4)?.parse().ok()
}

/// The real one, which says who started the process.
pub fn uid_in_status(status: &str) -> Option<u32> {
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
    ids.split_whitespace().next()?.parse().ok()
}

/// The Slurm job, or else the container.
pub fn place_in_cgroup(cgroup: &str) -> Option<String> {
    let folders = || cgroup.split(['/', '\n']);
    folders().find_map(slurm_job).or_else(|| folders().find_map(container))
}

fn slurm_job(folder: &str) -> Option<String> {
    let number: u64 = folder.strip_prefix("job_")?.parse().ok()?;
    Some(format!("Slurm job {number}"))
}

/// Docker, Podman, containerd and CRI-O name the folder `ID` or `RUNTIME-ID.scope`.
fn container(folder: &str) -> Option<String> {
    if let Some(name) = folder.strip_prefix("lxc.payload.") {
        return Some(format!("container {}", printable_up_to(name, MAX_CONTAINER_NAME_CHARS)));
    }
    let is_id = |word: &&str| word.len() == CONTAINER_ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let id = folder.split(['-', '.', ':']).find(is_id)?;
    Some(format!("container {}", &id[..CONTAINER_ID_DIGITS_SHOWN]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_and_line_breaks_moves_no_field() {
        let text = "77 (a) Z 9 (\n) S 5 77 77 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 1 0 8100 0 0\n";
        let comm = "a) Z 9 (\n".into();
        let expected = Stat { comm, parent: 5, started: 8100, has_ended: false, threads: 1, is_kernel_thread: false };
        assert_eq!(Stat::parse(text), Some(expected));
        assert_eq!(Stat::parse(&text[..40]), None);
    }

    #[test]
    fn a_cgroup_names_the_slurm_job_or_the_container() {
        let id = "0123456789abcdef".repeat(4);
        let cases = [
            ("0::/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0\n".to_owned(), Some("Slurm job 4711")),
            ("5:cpu:/\n4:devices:/slurm/uid_1000/job_4711\n".to_owned(), Some("Slurm job 4711")),
            (format!("0::/system.slice/docker-{id}.scope\n"), Some("container 0123456789ab")),
            (format!("0::/kubepods/burstable/pod12-34/{id}\n"), Some("container 0123456789ab")),
            ("0::/lxc.payload.lab/init.scope\n".to_owned(), Some("container lab")),
            ("0::/user.slice/user-1000.slice/job_runner.service\n".to_owned(), None),
        ];
        for (cgroup, place) in cases {
            assert_eq!(place_in_cgroup(&cgroup).as_deref(), place, "{cgroup}");
        }
    }
}
