//! How a back end's child is started, and what it does on the other side.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};
use telemetry_backends::{Backend, GpuProbe, Settings};

use crate::settings::Telemetry;

/// The first argument of a built-in back end's child.
pub const PROBE_COMMAND: &str = "__probe";
/// This very file, even after a package upgrade has replaced it on the disk.
pub const OWN_BINARY: &str = "/proc/self/exe";
/// The agent's own environment may hold codes and proxy credentials.
const INHERITED: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];
const PARENT: &str = "PROBE_PARENT";

pub fn command(telemetry: &Telemetry, backend: &str) -> io::Result<Command> {
    let plugin = telemetry.plugins.iter().find(|plugin| plugin.name == backend);
    let mut command = Command::new(plugin.map_or(OWN_BINARY, |plugin| &plugin.command[0]));
    command.env_clear().envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    if let Some(plugin) = plugin {
        command.args(&plugin.command[1..]).envs(&plugin.env);
        telemetry_backends::die_with_parent(&mut command);
    } else {
        let mut settings = Settings::default();
        settings.sysfs_root.clone_from(&telemetry.sysfs_root);
        settings.nvml_library.clone_from(&telemetry.nvml_library);
        settings.rocm_library.clone_from(&telemetry.rocm_library);
        settings.nvidia_smi.clone_from(&telemetry.nvidia_smi);
        // It ties itself to us, in `serve`. Doing that from here takes a fork, after which our whole heap faults in again.
        command.env(PARENT, std::process::id().to_string());
        command.arg0("meris-agent").args([PROBE_COMMAND, backend, &serde_json::to_string(&settings)?]);
    }
    Ok(command)
}

/// The probe that the arguments after [`PROBE_COMMAND`] name.
pub fn built_in(arguments: &[OsString]) -> Option<Box<dyn GpuProbe>> {
    let [backend, settings] = arguments else { return None };
    Some(Backend::named(backend.to_str()?)?.probe(&serde_json::from_str(settings.to_str()?).ok()?))
}

pub fn serve(probe: &mut dyn GpuProbe) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if std::env::var(PARENT).is_ok_and(|parent| parent != std::os::unix::process::parent_id().to_string()) {
        return Err(io::Error::other("the agent ended before its back end had started"));
    }
    // `ps` would otherwise call it "exe".
    rustix::thread::set_name(c"meris-probe")?;
    // Vendor libraries print to stdout, so the lines get a descriptor of their own.
    let lines = File::from(rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?);
    rustix::stdio::dup2_stdout(io::stderr())?;
    telemetry_backends::serve(probe, io::stdin().lock(), lines)
}
