//! How a child process is started, and what it does on the other side.
//!
//! Every child starts as our own binary. Starting a program blocks until its file has been opened, and a plugin's or a
//! check's file may be on a dead mount. So the child opens it, and the agent's loop never waits for that.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::Path;
use std::process::{Command, ExitCode};

use rustix::process::{Signal, set_parent_process_death_signal};
use telemetry_backends::{Backend, GpuProbe, Settings};

use meris_core::config::Telemetry;

/// The first argument of a built-in backend's child.
pub const PROBE_COMMAND: &str = "__probe";
/// The first argument of a child that is to become another program.
pub const EXEC_COMMAND: &str = "__exec";
/// This very file, even after a package upgrade has replaced it on the disk.
pub const OWN_BINARY: &str = "/proc/self/exe";
/// The agent's own environment may hold codes and proxy credentials.
const INHERITED_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];
const PARENT_VARIABLE: &str = "PROBE_PARENT";
/// As shells do for a program that they can't start.
const CANNOT_START: u8 = 127;
/// As much of a script as the kernel reads.
const MAX_INTERPRETER_LINE: u64 = 256;

/// The command for a child of the built-in backend or plugin with this name.
pub fn backend_command(telemetry: &Telemetry, backend: &str) -> io::Result<Command> {
    if let Some(plugin) = telemetry.plugins.iter().find(|plugin| plugin.name == backend) {
        let mut command = program_command(&plugin.command);
        command.envs(&plugin.env);
        return Ok(command);
    }
    let mut settings = Settings::default();
    settings.sysfs_root.clone_from(&telemetry.sysfs_root);
    settings.nvml_library.clone_from(&telemetry.nvml_library);
    settings.rocm_library.clone_from(&telemetry.rocm_library);
    settings.nvidia_smi.clone_from(&telemetry.nvidia_smi);
    let mut command = own_binary();
    command.args([PROBE_COMMAND, backend, &serde_json::to_string(&settings)?]);
    Ok(command)
}

/// The command for a program that the settings name, with its arguments.
pub fn program_command(words: &[String]) -> Command {
    let mut command = own_binary();
    command.arg(EXEC_COMMAND).args(words);
    command
}

fn own_binary() -> Command {
    let mut command = Command::new(OWN_BINARY);
    command.arg0("meris-agent").env_clear();
    for name in INHERITED_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command.env(PARENT_VARIABLE, std::process::id().to_string());
    command
}

/// In the child: has the kernel kill it when the agent ends.
fn end_with_parent() -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if std::env::var(PARENT_VARIABLE).is_ok_and(|parent| parent != parent_id().to_string()) {
        return Err(io::Error::other("the agent ended before its child had started"));
    }
    Ok(())
}

/// In the child: becomes the program that the arguments after [`EXEC_COMMAND`] name. Returns only if it can't.
pub fn exec(words: &[OsString]) -> ExitCode {
    let program = words.first().map_or(OsStr::new(""), OsString::as_os_str);
    let error = match end_with_parent() {
        Ok(()) => Command::new(program).args(words.iter().skip(1)).env_remove(PARENT_VARIABLE).exec(),
        Err(error) => error,
    };
    let why = missing_interpreter(program, &error).unwrap_or_else(|| format!("{error}; check its command"));
    // In one write, as the agent quotes the last piece that it reads.
    let message = format!("{} can't be started: {why}\n", Path::new(program).display());
    let _ = io::stderr().write_all(message.as_bytes());
    ExitCode::from(CANNOT_START)
}

/// The kernel says "No such file" of a program that is there, if what should run it is not.
fn missing_interpreter(program: &OsStr, error: &io::Error) -> Option<String> {
    if error.kind() != io::ErrorKind::NotFound {
        return None;
    }
    let mut start = Vec::new();
    open_program(program)?.take(MAX_INTERPRETER_LINE).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let Some(line) = start.strip_prefix("#!") else {
        return Some("the loader that it was built for isn't here; use a static build".into());
    };
    let interpreter = line.trim_start().split([' ', '\t', '\n']).next()?;
    if interpreter.ends_with('\r') {
        return Some("it is a script with Windows line endings; convert it with dos2unix".into());
    }
    Some(format!("it is a script, and its interpreter {interpreter} isn't here; install that, or use a static binary"))
}

fn open_program(program: &OsStr) -> Option<File> {
    if program.as_encoded_bytes().contains(&b'/') {
        return File::open(program).ok();
    }
    std::env::split_paths(&std::env::var_os("PATH")?).find_map(|folder| File::open(folder.join(program)).ok())
}

/// In the child: the probe that the arguments after [`PROBE_COMMAND`] name.
pub fn built_in(arguments: &[OsString]) -> Option<Box<dyn GpuProbe>> {
    let [backend, settings] = arguments else { return None };
    let backend = Backend::named(backend.to_str()?)?;
    let settings = serde_json::from_str(settings.to_str()?).ok()?;
    Some(telemetry_backends::open(backend, &settings))
}

/// In the child: answers the agent's requests until it hangs up.
pub fn serve(probe: &mut dyn GpuProbe) -> io::Result<()> {
    end_with_parent()?;
    crate::os::ffi::share_one_heap();
    // `ps` would otherwise call it "exe".
    rustix::thread::set_name(c"meris-probe")?;
    // Vendor libraries print to stdout, so the lines get a descriptor of their own.
    let lines = File::from(rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?);
    rustix::stdio::dup2_stdout(io::stderr())?;
    telemetry_backends::serve(probe, io::stdin().lock(), lines)
}
