//! Finds a port that a process listens on and that a second copy of it would ask for too, such as a
//! debugger's. Without Linux's `/proc`, none is found.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;

use nix::unistd::Pid;

use crate::sys;

const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// The state of a listening socket in those tables.
const LISTEN: &str = "0A";

/// A TCP port that these processes or their descendants listen on, and that the system would not
/// have picked for them. It may block.
pub fn fixed_port(pids: Vec<Pid>) -> Option<u16> {
    let (picked, sockets) = (ephemeral_range()?, socket_inodes(pids));
    let tables = TABLES.into_iter().filter_map(|path| File::open(path).ok());
    // A table has its listening sockets first, and may go on for long after them.
    let mut listeners = tables.flat_map(|table| {
        BufReader::new(table).lines().skip(1).map_while(|line| listener(&line.ok()?))
    });
    let found = listeners.find(|(port, inode)| !picked.contains(port) && sockets.contains(inode));
    found.map(|(port, _)| port)
}

/// The ports from which the system picks one for a socket that asks for port 0.
fn ephemeral_range() -> Option<RangeInclusive<u16>> {
    let text = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut ends = text.split_whitespace().flat_map(str::parse);
    Some(ends.next()?..=ends.next()?)
}

fn socket_inodes(mut pids: Vec<Pid>) -> HashSet<u64> {
    let inode = |descriptor: fs::DirEntry| {
        let target = fs::read_link(descriptor.path()).ok()?;
        target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
    };
    let mut inodes = HashSet::new();
    while let Some(pid) = pids.pop() {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        inodes.extend(descriptors.filter_map(inode));
        pids.extend(sys::children(pid));
    }
    inodes
}

/// The port and the inode in a line of a table, if its socket listens.
fn listener(line: &str) -> Option<(u16, u64)> {
    let columns = Vec::from_iter(line.split_whitespace());
    let [_, local, _, LISTEN, _, _, _, _, _, inode, ..] = columns[..] else { return None };
    Some((u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok()?, inode.parse().ok()?))
}
