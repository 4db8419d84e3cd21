//! A network and mounts of a test's own, from which nothing else can be reached.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use super::{assert_says, process};

const SCRATCH: &str = "E2E_NAMESPACE_SCRATCH";

/// Runs the calling test again in new namespaces, where it runs `test`. DNS there is port 53 on loopback.
pub fn isolated(test: impl FnOnce()) {
    let Some(scratch) = env::var_os(SCRATCH) else {
        let (scratch, mut again) = (tempfile::tempdir().unwrap(), Command::new("unshare"));
        again.args(["--net", "--mount"]).arg(env::current_exe().unwrap()).env(SCRATCH, scratch.path());
        let output = again.args(["--ignored", "--exact", thread::current().name().unwrap()]).output().unwrap();
        return assert_says(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), &["ok. 1 passed"]);
    };
    execute("ip link set lo up");
    let resolver = "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n";
    for (name, content) in [("hosts", "127.0.0.1 localhost\n"), ("resolv.conf", resolver)] {
        let file = Path::new(&scratch).join(name);
        fs::write(&file, content).unwrap();
        process::run(Command::new("mount").arg("--bind").arg(file).arg(Path::new("/etc").join(name))).exits(0);
    }
    test();
}

/// The namespace's `/etc/hosts`.
pub fn set_hosts(lines: &str) {
    fs::write(Path::new(&env::var_os(SCRATCH).unwrap()).join("hosts"), lines).unwrap();
}

#[track_caller]
pub fn execute(line: &str) {
    let mut words = line.split(' ');
    process::run(Command::new(words.next().unwrap()).args(words)).exits(0);
}
