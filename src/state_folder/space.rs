//! How much room the state folder's disk has.

use std::io;
use std::path::Path;

use rustix::fs::StatVfsMountFlags;

use super::Folder;

pub struct Space {
    /// What a user other than root may still write. It is 0 where no file can be made.
    pub free_bytes: u64,
    pub total_bytes: u64,
    pub is_read_only: bool,
}

impl Space {
    /// Of the disk that the folder is on, or would be made on.
    pub fn of(folder: &Folder) -> io::Result<Self> {
        let nearest = folder.path().ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let disk = rustix::fs::statvfs(nearest)?;
        // Some file systems, such as btrfs, count no inodes.
        let has_no_inode_left = disk.f_files > 0 && disk.f_favail == 0;
        Ok(Self {
            free_bytes: if has_no_inode_left { 0 } else { disk.f_bavail.saturating_mul(disk.f_frsize) },
            total_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
            is_read_only: disk.f_flag.contains(StatVfsMountFlags::RDONLY),
        })
    }
}
