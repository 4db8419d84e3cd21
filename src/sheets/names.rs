//! The names of hosts and their GPUs in a sheet.

use meris_core::text::printable;

/// The name of a host's GPU, by its position among the GPUs that the host lends.
pub fn gpu_name(host: &str, position: usize) -> String {
    format!("{host}-gpu{position}")
}

/// The host in a lower-case name that [`gpu_name`] could have made. `ml-gpu01` is none of those.
pub fn host_of_gpu(name: &str) -> Option<&str> {
    let (host, position) = name.rsplit_once("-gpu")?;
    if gpu_name(host, position.parse().ok()?) == name { Some(host) } else { None }
}

/// Whether one is the other with a domain, as `node07.hpc.example` is of `node07`. Both are in lower case.
pub fn differ_by_a_domain(one: &str, other: &str) -> bool {
    let has_domain = |full: &str, short| full.strip_prefix(short).is_some_and(|rest: &str| rest.starts_with('.'));
    has_domain(one, other) || has_domain(other, one)
}

/// Such a line isn't used, since two sites may each have a `node07`, and would then share a token.
pub fn near_name_advice(line: usize, in_sheet: &str, host: &str) -> String {
    let in_sheet = printable(in_sheet);
    format!(
        "line {line} is for {in_sheet}, and this host is called {}; if that is this host, set name = \"{in_sheet}\" \
         and restart, and if not, use both hosts' full names",
        printable(host)
    )
}
