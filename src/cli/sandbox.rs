use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Context;
use clap::Args;

use super::{Outcome, output, success_if};
use crate::clock::Clock;
use crate::daemon::stop_signal;
use crate::net::listener;
use crate::protocol::Code;
use crate::sandbox::{self, Happening, Registry};

const ROUTES: &str = "\
It is steered over HTTP, on the same port and with no password:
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
    crate::host::allow_many_sockets();
    let tls = arguments.tls_cert.zip(arguments.tls_key).map(|(chain, key)| sandbox::tls(&chain, &key)).transpose()?;
    let listener = listener::bind(arguments.listen)
        .with_context(|| format!("cannot listen on {}; change --listen", arguments.listen))?;
    let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
    let mut registry = Registry::new(Clock::start(), |Happening { device, what, is_status }| {
        if !is_status {
            let _ = output::say(format_args!("{device} {what}"));
        }
    });
    output::say(format_args!("listening on {url}\nPoint an agent at it with --server {url}\n{ROUTES}"))?;
    for _ in 0..arguments.codes.unwrap_or(arguments.code.is_empty().into()) {
        output::say(format_args!("code {}", registry.issue_code()))?;
    }
    arguments.code.into_iter().for_each(|code| registry.accept_code(code));
    tokio::select! {
        () = sandbox::serve(listener, tls, Rc::new(RefCell::new(registry))) => {}
        () = stop => {}
    }
    success_if(true)
}
