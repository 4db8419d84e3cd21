//! AMD's own library, on a made-up tree that a mount namespace shows it as `/sys`.

use std::env;
use std::process::Command;

use super::host::{Host, made_up_time, pass};
use super::{assert_explained, assert_fails, basics, this_test};
use crate::rocm_smi::RocmSmiProbe;
use crate::{Backend, ErrorKind, Field, GpuProbe, Settings};

const IN_NAMESPACE: &str = "REAL_ROCM_SMI_IN_NAMESPACE";

/// As Debian 12's 5.2.3 is.
fn is_installed_library_too_old() -> bool {
    let script = r#"dpkg --compare-versions "$(dpkg-query -Wf '${Version}' librocm-smi64-1)" lt-nl 5.5.1"#;
    Command::new("sh").args(["-c", script]).status().unwrap().success()
}

#[test]
#[ignore = "needs user namespaces, and librocm_smi64 installed or named by ROCM_SMI_LIBRARY"]
fn the_real_library_agrees_with_sysfs_or_is_refused_as_too_old() {
    if env::var_os(IN_NAMESPACE).is_none() {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount"]).args(this_test()).env(IN_NAMESPACE, "1");
        return assert!(unshare.status().unwrap().success());
    }
    let host = Host::new();
    let mount = |arguments: &[&str]| assert!(Command::new("mount").args(arguments).status().unwrap().success());
    mount(&["--bind", host.sys.to_str().unwrap(), "/sys"]);
    mount(&["-t", "tmpfs", "tmpfs", "/dev/shm"]);
    let settings = Settings { rocm_library: env::var_os("ROCM_SMI_LIBRARY").map(Into::into), ..Settings::default() };
    let mut rocm = RocmSmiProbe::new(&settings, made_up_time);
    let mut sysfs = crate::open(Backend::Sysfs, &settings);
    let first = host.amd(0, "0000:03:00.0");
    first.set("vbios_version", "simulated");
    host.kfd(&[3]);
    if settings.rocm_library.is_none() && is_installed_library_too_old() {
        return assert_fails(rocm.list(), ErrorKind::Unsupported, "older than 5.5.1");
    }
    let mut agree_on = |wanted: &[&str]| {
        pass(5);
        assert_eq!(rocm.list().unwrap(), wanted);
        sysfs.list().unwrap();
        let read = |key: &&str| {
            assert_eq!(rocm.describe(key).unwrap(), sysfs.describe(key).unwrap());
            rocm.read(key).unwrap()
        };
        wanted.iter().map(read).collect::<Vec<_>>()
    };

    assert_eq!(basics(&agree_on(&["0000:03:00.0"])[0]), (5.0, 1000, 50.0, 68.0));

    first.set("gpu_busy_percent", "97").sensor("temp1_input", "71000");
    let second = host.amd(1, "0000:c4:00.0");
    second.set("vbios_version", "simulated").without("gpu_busy_percent");
    second.without_sensor("temp1_label").without_sensor("temp1_input");
    host.kfd(&[3, 0xc4]);
    let readings = agree_on(&["0000:03:00.0", "0000:c4:00.0"]);
    assert_eq!(basics(&readings[0]), (97.0, 1000, 71.0, 68.0));
    assert_eq!((readings[1].temperature_celsius, readings[1].load_unsupported), (Some(61.0), true));
    assert_explained(&readings[1], Field::Compute, "doesn't support");
}
