//! A program on a pseudo-terminal of 80 by 24.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::{wait_for, wait_until};

/// Dropping it kills the program.
pub struct Terminal {
    child: Child,
    /// The end that a terminal emulator holds. `None` once it has hung up.
    emulator: Option<File>,
    device: File,
    output: Vec<u8>,
}

impl Terminal {
    /// Runs `command` as the leader of a new session, with only the variables that it sets.
    pub fn run(command: &Command) -> Self {
        let emulator = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&emulator).unwrap();
        unlockpt(&emulator).unwrap();
        rustix::fs::fcntl_setfl(&emulator, OFlags::NONBLOCK).unwrap();
        tcsetwinsize(&emulator, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let path = ptsname(&emulator, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = File::from(rustix::fs::open(path, flags, Mode::empty()).unwrap());

        let mut session = Command::new("setsid");
        session.arg("--ctty").arg(command.get_program()).args(command.get_args());
        session.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let stream = || device.try_clone().unwrap();
        let child = session.stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
        Self { child, emulator: Some(emulator.into()), device, output: Vec::new() }
    }

    /// All that was written since [`Self::forget_output`], with its escape sequences.
    pub fn output(&mut self) -> String {
        if let Some(emulator) = &mut self.emulator {
            // It ends with "would block", and keeps what it has read.
            let _ = emulator.read_to_end(&mut self.output);
        }
        String::from_utf8_lossy(&self.output).into_owned()
    }

    pub fn forget_output(&mut self) {
        self.output();
        self.output.clear();
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) {
        wait_until(&format!("{text:?} on the terminal"), || self.output().contains(text));
    }

    pub fn press(&mut self, keys: &str) {
        self.emulator.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// As closing the window does.
    pub fn hang_up(&mut self) {
        self.emulator = None;
    }

    /// `None` if a signal ended it.
    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let status = wait_for("the program's end", || {
            self.output();
            self.child.try_wait().unwrap()
        });
        status.code()
    }

    /// Whether it is as a shell needs it: line mode with echo, the main screen and a cursor.
    pub fn is_restored(&mut self) -> bool {
        let output = self.output();
        let modes = tcgetattr(&self.device).unwrap().local_modes;
        let is_on_main_screen = output.rfind("\x1b[?1049l") >= output.rfind("\x1b[?1049h");
        let has_cursor = output.rfind("\x1b[?25h") >= output.rfind("\x1b[?25l");
        modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG) && is_on_main_screen && has_cursor
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("---- the terminal got:\n{:?}", self.output());
        }
    }
}
