//! `sandbox`: a local stand-in for the server, to try the agent against.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Context;
use clap::Args;

use super::{Outcome, output, success_if};
use crate::daemon::stop_signal;
use crate::net::listener;
use crate::os::clock::Clock;
use crate::sandbox::{self, Happening, Registry};
use meris_core::protocol::Code;

const ROUTES: &str = "\
Control it over HTTP, on the same port and with no password:
  POST   /sandbox/codes                     issue a code
  GET    /sandbox/devices                   list the devices
  GET    /sandbox/pairings                  count codes taken and refused
  POST   /sandbox/devices/NAME/config       push the JSON body as config
  POST   /sandbox/devices/NAME/job          send a job
  POST   /sandbox/devices/NAME/close/CODE   close with this code
  DELETE /sandbox/devices/NAME              remove the device";

#[derive(Args)]
#[command(after_help = ROUTES)]
pub struct Arguments {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9478")]
    listen: SocketAddr,
    /// Issue this many codes at the start [default: 1, or 0 with --code]
    #[arg(long, value_name = "N")]
    codes: Option<u16>,
    /// Accept this code too; may be repeated
    #[arg(long)]
    code: Vec<Code>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub async fn run(arguments: Arguments) -> Outcome {
    let stop = stop_signal()?;
    crate::os::host::allow_many_sockets();
    let tls = match (&arguments.tls_cert, &arguments.tls_key) {
        (Some(chain), Some(key)) => Some(crate::net::tls::acceptor(chain, key)?),
        _ => None,
    };
    let listener = listener::bind(arguments.listen)
        .with_context(|| format!("cannot listen on {}; change --listen", arguments.listen))?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr()?);
    output::say(format_args!("listening on {url}\nPoint an agent at it with --server {url}\n{ROUTES}"))?;

    let mut registry = Registry::new(Clock::start(), show);
    let default_count = if arguments.code.is_empty() { 1 } else { 0 };
    for _ in 0..arguments.codes.unwrap_or(default_count) {
        output::say(format_args!("code {}", registry.issue_code()))?;
    }
    for code in arguments.code {
        registry.accept_code(code);
    }

    tokio::select! {
        () = sandbox::serve(listener, tls, Rc::new(RefCell::new(registry))) => {}
        () = stop => {}
    }
    success_if(true)
}

/// Statuses are left out, as each device sends one every 5 s.
fn show(happening: Happening) {
    if !happening.is_status {
        let _ = output::say(format_args!("{} {}", happening.device, happening.what));
    }
}
