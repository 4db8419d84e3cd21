use anyhow::Context;

use super::hosts::Hosts;
use super::{Outcome, Usage, output, status, success_if};
use crate::config_loader::Location;
use crate::ui::top::Top;
use meris_core::text::printable;

pub async fn this_machine(location: Location) -> Outcome {
    let mut top = Top::new(Default::default());
    top.watch(&printable(&crate::os::host::name()), async move || match status::ask(&location).await {
        Ok((_json, status)) => Ok(status),
        Err(error) => Err(printable(&format!("{error:#}"))),
    });
    show(top).await
}

pub async fn other_hosts(hosts: Hosts) -> Outcome {
    let mut top = Top::new(Default::default());
    top.watch_remote(hosts.clients()?);
    show(top).await
}

async fn show(top: Top) -> Outcome {
    if !output::has_screen() {
        let message = "`top` needs a terminal, and its output is not one (or TERM is dumb); \
                       use `meris-agent status` or `meris-agent fleet` in a script, or `ssh -t` from another machine";
        return Err(Usage(message.into()).into());
    }
    top.show(output::layout().color).await.context("cannot draw on the terminal")?;
    success_if(true)
}
