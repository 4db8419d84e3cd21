use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;

const GAME: &str = "/steam/reaper SteamLaunch AppId=7 -- run.sh";

/// A made-up `/proc`.
struct Host {
    root: TempDir,
    starts: u64,
}

impl Host {
    fn new() -> Self {
        let mut host = Self { root: tempfile::tempdir().unwrap(), starts: 0 };
        host.start(1, 0, "/sbin/init");
        host
    }

    fn start(&mut self, pid: u32, parent: u32, command: &str) {
        self.starts += 1;
        self.run(pid, parent, command);
        fs::write(self.root.path().join("loadavg"), format!("0.1 0.1 0.1 1/9 {pid}\n")).unwrap();
    }

    /// Without [`Self::start`], it is an exec in the process that started last.
    fn run(&self, pid: u32, parent: u32, command: &str) {
        let folder = self.root.path().join(pid.to_string());
        fs::create_dir_all(&folder).unwrap();
        let program = command.split(' ').next().unwrap().rsplit('/').next().unwrap();
        let stat = format!("{pid} ({program:.15}) S {parent} {}{}\n", "0 ".repeat(17), self.starts);
        fs::write(folder.join("stat"), stat).unwrap();
        fs::write(folder.join("cmdline"), command.replace(' ', "\0")).unwrap();
        fs::write(folder.join("status"), "Name:\tx\nUid:\t0\t5\t5\t5\n").unwrap();
        fs::write(folder.join("cgroup"), "0::/slurm/job_12/step_0\n").unwrap();
    }

    fn scanner(&self) -> Scanner {
        Scanner::new(self.root.path().into(), Arc::default(), Vec::new())
    }
}

fn question(programs: &[&str], holders: &[u32]) -> Question {
    let programs = programs.iter().map(|name| (*name).to_owned()).collect();
    Question { games: true, programs, holders: holders.iter().copied().collect() }
}

fn pids(scanner: &mut Scanner, question: &Question) -> Vec<u32> {
    scanner.look(question.clone()).processes.into_keys().collect()
}

/// Until no process counts as new.
fn settle(scanner: &mut Scanner, question: &Question) {
    for _ in 0..=LOOKS_WHILE_NEW {
        scanner.look(question.clone());
    }
}

#[test]
fn a_holder_has_its_name_user_place_and_ancestors() {
    let mut host = Host::new();
    host.start(20, 1, GAME);
    host.start(21, 20, "sh run.sh");
    host.start(22, 21, "/games/puzzle --key=hunter2");

    let found = host.scanner().look(question(&[], &[22, 99]));

    assert_eq!(found.processes.keys().collect::<Vec<_>>(), [&20, &22]);
    assert_eq!(found.processes[&22].describe(), "puzzle (root, Slurm job 12)");
    assert_eq!(found.processes[&22].ancestors, [21, 20, 1]);
    assert!(!format!("{found:?}").contains("hunter2"));
    assert_eq!(found.hidden, None);
}

#[test]
fn a_reused_pid_is_right_at_the_next_look() {
    let mut host = Host::new();
    host.start(20, 1, "vim");
    host.start(30, 1, GAME);
    host.start(900, 1, "sh");
    let (mut scanner, question) = (host.scanner(), question(&[], &[]));
    settle(&mut scanner, &question);

    host.start(30, 1, "/steam/reaper SteamLaunch AppId=7 Install=1 -- setup");
    host.start(20, 1, GAME);

    assert_eq!(pids(&mut scanner, &question), [20]);
}

#[test]
fn an_old_process_that_becomes_a_named_program_is_seen_within_ten_looks() {
    for before in ["bash", "/opt/video-editor-professional-updater"] {
        let mut host = Host::new();
        host.start(20, 1, before);
        fs::write(host.root.path().join("loadavg"), "0.1 0.1 0.1 1/9 900\n").unwrap();
        let (mut scanner, question) = (host.scanner(), question(&["video-editor-professional"], &[]));
        settle(&mut scanner, &question);

        host.run(20, 1, "/opt/video-editor-professional");

        assert!((0..9).any(|_| pids(&mut scanner, &question) == [20]), "{before}");
    }
}

#[test]
fn a_new_name_finds_a_program_that_runs_already() {
    let mut host = Host::new();
    host.start(20, 1, "blender");
    host.start(900, 1, "sh");
    let mut scanner = host.scanner();
    settle(&mut scanner, &question(&[], &[]));
    assert_eq!(pids(&mut scanner, &question(&["blender"], &[])), [20]);
    assert!(pids(&mut scanner, &question(&[], &[])).is_empty());
}

#[test]
fn a_process_that_ends_in_mid_read_or_lingers_as_a_zombie_is_gone() {
    let mut host = Host::new();
    host.start(20, 1, "blender");
    host.start(21, 1, "blender");
    let (mut scanner, question) = (host.scanner(), question(&["blender"], &[]));
    assert_eq!(pids(&mut scanner, &question), [20, 21]);

    fs::write(host.root.path().join("20/stat"), "").unwrap();
    fs::write(host.root.path().join("21/stat"), format!("21 (blender) Z 1 {}", "0 ".repeat(20))).unwrap();

    assert!(pids(&mut scanner, &question).is_empty());
}

#[test]
fn a_holder_that_has_ended_keeps_its_name_while_the_driver_lists_it() {
    let mut host = Host::new();
    host.start(20, 1, "server");
    let mut scanner = host.scanner();
    scanner.look(question(&[], &[20]));

    fs::remove_dir_all(host.root.path().join("20")).unwrap();

    assert_eq!(scanner.look(question(&[], &[20])).processes[&20].program.name, "server");
    assert!(pids(&mut scanner, &question(&[], &[])).is_empty());
}

#[test]
fn processes_are_hidden_where_init_cannot_be_read() {
    let host = Host::new();
    fs::remove_dir_all(host.root.path().join("1")).unwrap();
    assert!(host.scanner().look(question(&[], &[])).hidden.unwrap().contains("hidepid"));
}

#[test]
fn the_real_proc_shows_a_program_start_change_and_end() {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("named-{}", std::process::id());
    std::os::unix::fs::symlink("/bin/sh", folder.path().join(&name)).unwrap();
    let mut scanner = Scanner::new("/proc".into(), Arc::default(), Vec::new());
    let question = question(&[&name], &[]);
    scanner.look(question.clone());

    let script = format!("read line; exec {}/{name} -c 'echo; read line'", folder.path().display());
    let mut child =
        Command::new("sh").args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    settle(&mut scanner, &question);
    assert!(!pids(&mut scanner, &question).contains(&child.id()));

    std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"\n").unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    assert!((0..9).any(|_| pids(&mut scanner, &question).contains(&child.id())));

    child.wait().unwrap();
    assert!(!pids(&mut scanner, &question).contains(&child.id()));
}
