//! Links the code that `run` executes side by side.
//!
//! The kernel maps code 64 KiB at a time, so functions in use that lie scattered keep the whole binary resident.
//! `benches/order-code` writes the list. A stale one, or a link without it, costs memory and nothing else.

use std::path::PathBuf;
use std::process::Command;

const ORDER: &str = "benches/code-order.ld";

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn main() {
    println!("cargo::rerun-if-changed={ORDER}");
    // Only LLD will do: GNU ld spends minutes on so many patterns, and mold and gold can't take the script.
    let linker = variable("RUSTC_LINKER");
    let is_zig = linker.contains("zigcc");
    let is_chosen = !linker.is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    let lld = rusts_own_lld().filter(|_| !is_chosen && variable("HOST") == variable("TARGET"));
    if variable("PROFILE") != "release" || !is_zig && lld.is_none() {
        return;
    }
    if let Some(folder) = lld {
        println!("cargo::rustc-link-arg-bins=-B{}", folder.display());
        println!("cargo::rustc-link-arg-bins=-fuse-ld=lld");
    }
    println!("cargo::rustc-link-arg-bins=-T{}/{ORDER}", variable("CARGO_MANIFEST_DIR"));
}

/// The folder of the `ld.lld` that rustup's toolchains ship.
fn rusts_own_lld() -> Option<PathBuf> {
    let sysroot = Command::new(variable("RUSTC")).args(["--print", "sysroot"]).output().ok()?.stdout;
    let tools =
        PathBuf::from(String::from_utf8(sysroot).ok()?.trim()).join("lib/rustlib").join(variable("HOST")).join("bin");
    (tools.join("rust-lld").exists() && tools.join("gcc-ld/ld.lld").exists()).then(|| tools.join("gcc-ld"))
}
