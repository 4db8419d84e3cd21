//! Lets a command see the agents that run on other state folders, whoever runs them and whatever their settings.
//!
//! Each `run` listens on an abstract Unix socket. That needs no file and no privilege, and goes with the process. The
//! socket's name says enough to tell whether a command may mean that agent, even while the agent is stuck. Whoever
//! connects is told the folder's path. Any user can make such a socket, so trust only what the kernel says of it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ring::digest::{SHA256, digest};
use rustix::net::SocketAddrUnix;
use rustix::net::sockopt::socket_peercred;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_local;

use crate::net::listener::accept;
use crate::os::files::read_limited;
use crate::state_folder::local_socket::connect_at_once;

const MAX_SOCKET_TABLE_BYTES: u64 = 64 << 20;
const MAX_PATH_BYTES: u64 = 4096;
const ANSWER_PATIENCE: Duration = Duration::from_millis(500);
const MAX_CLIENTS: usize = 2;

/// Where an agent or a command has its settings and its state. Paths are digests, as a socket's name is short.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    config_file: String,
    state_dir: String,
    /// The folder is one that the agent uses by default.
    pub has_usual_folder: bool,
}

impl Setup {
    pub fn new(config_file: Option<&Path>, state_dir: &Path, has_usual_folder: bool) -> Self {
        Self {
            config_file: config_file.map(digest_of).unwrap_or_default(),
            state_dir: digest_of(state_dir),
            has_usual_folder,
        }
    }

    /// Having none counts too.
    pub fn shares_the_config_file_of(&self, other: &Self) -> bool {
        self.config_file == other.config_file
    }

    pub fn uses(&self, state_dir: &Path) -> bool {
        self.state_dir == digest_of(state_dir)
    }
}

fn digest_of(path: &Path) -> String {
    // Collecting the parts evens out doubled and trailing slashes.
    let plain: PathBuf = std::path::absolute(path).as_deref().unwrap_or(path).components().collect();
    let sha256 = digest(&SHA256, plain.as_os_str().as_bytes());
    sha256.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Lasts until the process ends.
pub fn announce(setup: &Setup, state_dir: &Path) -> io::Result<()> {
    let Setup { config_file, state_dir: folder, has_usual_folder } = setup;
    // The random end keeps anybody from taking the name first.
    let name = format!("{}{config_file}/{folder}/{has_usual_folder}/{:016x}", prefix()?, fastrand::u64(..));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;

    let path = std::path::absolute(state_dir)?.into_os_string().into_vec();
    spawn_local(accept(listener, MAX_CLIENTS, move |mut client| {
        let path = path.clone();
        async move {
            let _ = client.write_all(&path).await;
        }
    }));
    Ok(())
}

/// Containers may share our network, and their paths mean nothing here. They have a pid namespace of their own.
fn prefix() -> io::Result<String> {
    Ok(format!("meris-agent/{}/", fs::metadata("/proc/self/ns/pid")?.ino()))
}

pub struct Announcement {
    pub setup: Setup,
    socket_name: String,
}

/// Who has made an announcement.
pub struct Announcer {
    pub pid: i32,
    pub uid: u32,
    /// `None` if it doesn't answer.
    pub state_dir: Option<PathBuf>,
}

impl Announcement {
    /// Empty where /proc can't be read.
    pub fn all() -> Vec<Self> {
        let table = File::open("/proc/net/unix").and_then(|file| read_limited(file, MAX_SOCKET_TABLE_BYTES));
        let (Ok(table), Ok(prefix)) = (table, prefix()) else { return Vec::new() };
        let table = String::from_utf8_lossy(&table);
        // Each connection to a socket repeats its name.
        let names: BTreeSet<_> = table.lines().filter_map(|line| Some(line.split_once(" @")?.1)).collect();
        names.into_iter().filter_map(|name| Self::parse(name, &prefix)).collect()
    }

    fn parse(name: &str, prefix: &str) -> Option<Self> {
        let mut parts = name.strip_prefix(prefix)?.split('/');
        let config_file = parts.next()?.to_owned();
        let state_dir = parts.next()?.to_owned();
        let has_usual_folder = parts.next()?.parse().ok()?;
        Some(Self { setup: Setup { config_file, state_dir, has_usual_folder }, socket_name: name.to_owned() })
    }

    /// The user who has made it. The kernel tells that, so it doesn't wait for the agent.
    pub fn uid(&self) -> io::Result<u32> {
        Ok(socket_peercred(self.connect()?)?.uid.as_raw())
    }

    pub fn ask(&self) -> io::Result<Announcer> {
        let stream = self.connect()?;
        let peer = socket_peercred(&stream)?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(ANSWER_PATIENCE))?;
        let path = read_limited(stream, MAX_PATH_BYTES).ok().map(|bytes| PathBuf::from(OsString::from_vec(bytes)));
        let state_dir = path.filter(|path| self.setup.uses(path));
        Ok(Announcer { pid: peer.pid.as_raw_pid(), uid: peer.uid.as_raw(), state_dir })
    }

    fn connect(&self) -> io::Result<UnixStream> {
        connect_at_once(&SocketAddrUnix::new_abstract_name(self.socket_name.as_bytes())?)
    }
}
