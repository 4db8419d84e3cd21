//! The running agent's Unix socket, which commands reach whether or not it listens on a port.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::{Folder, StateError};

const SOCKET: &str = "agent.sock";

/// The caller holds the run lock, so a socket that is there already is a dead agent's.
pub fn bind(folder: &Folder) -> Result<UnixListener, StateError> {
    let bind = || {
        folder.remove(SOCKET);
        let (_open_folder, path) = short_path(folder)?;
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o660))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    bind().map_err(folder.failed("listen on", SOCKET))
}

pub fn connect(folder: &Folder) -> Result<UnixStream, StateError> {
    let connect = || {
        if !fs::symlink_metadata(folder.path().join(SOCKET))?.file_type().is_socket() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let (_open_folder, path) = short_path(folder)?;
        connect_at_once(&SocketAddrUnix::new(path)?)
    };
    connect().map_err(folder.failed("reach the agent on", SOCKET))
}

/// The stream doesn't block. Nor does this call, even if the agent has stopped accepting.
pub fn connect_at_once(address: &SocketAddrUnix) -> io::Result<UnixStream> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, address)?;
    Ok(socket.into())
}

pub fn exists(folder: &Folder) -> bool {
    fs::symlink_metadata(folder.path().join(SOCKET)).is_ok_and(|entry| entry.file_type().is_socket())
}

/// A socket's path is limited to 107 bytes. This one is short however deep the folder is, while the file stays open.
fn short_path(folder: &Folder) -> io::Result<(File, PathBuf)> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let opened = File::from(rustix::fs::open(folder.path(), flags, Mode::empty())?);
    let path = format!("/proc/self/fd/{}/{SOCKET}", opened.as_raw_fd());
    Ok((opened, path.into()))
}
