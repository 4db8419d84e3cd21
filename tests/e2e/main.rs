//! The real binary, on real sockets and files, with simulated GPUs. Every server is the test's own.
//!
//! The ignored tests run as root, with Debian's `nginx-light`, `tinyproxy-bin`, `prometheus`, `iproute2` and
//! `groff-base`: `cargo test --test e2e -- --ignored`.

mod children;
mod commands;
mod crashes;
mod diagnosis;
mod enroll;
mod export;
mod fleet;
mod gpus;
mod history;
mod http;
mod lending;
mod limits;
mod live_view;
mod logs;
mod metrics;
mod networks;
mod pairing;
mod pauses;
mod plugins;
mod port;
mod programs;
mod proxies;
mod reloads;
mod removal;
mod resilience;
mod sessions;
mod settings;
mod state;
mod stderr;
mod support;
mod users;
