//! Links the code that `run` executes side by side.
//!
//! The kernel maps code 64 KiB at a time, so functions in use that lie scattered keep the whole binary resident.
//! `benches/order-code` writes the list. A stale one costs memory and nothing else.

const ORDER: &str = "benches/code-order.ld";

fn main() {
    println!("cargo::rerun-if-changed={ORDER}");
    println!("cargo::rerun-if-env-changed=MERIS_PLAIN_LINK");
    let variable = |name| std::env::var(name).unwrap_or_default();
    // Some linkers, such as mold and gold, can't insert into their layout.
    if variable("PROFILE") == "release" && variable("MERIS_PLAIN_LINK").is_empty() {
        println!("cargo::rustc-link-arg-bins=-T{}/{ORDER}", variable("CARGO_MANIFEST_DIR"));
    }
}
