use anyhow::Context;
use serde_json::{Value, json};

use super::args::Format;
use super::{Outcome, lookup, output, socket, success_if};
use crate::config_loader::Location;
use crate::ui::pages;
use meris_core::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also show each GPU's id and readings, the sessions and the backends, and cut nothing
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(location: Location, Arguments { verbose, format }: Arguments) -> Outcome {
    let render = if verbose { pages::status::render_verbose } else { pages::status::render };
    match ask(&location).await {
        Ok((json, status)) => {
            output::either(format.json, &json, render(&status, output::layout()))?;
            success_if(status.ready)
        }
        Err(error) => {
            let reason = format!("{error:#}");
            let text = pages::status::render_failure(&reason, output::layout());
            output::either(format.json, &json!({"ready": false, "reasons": [reason]}), text)?;
            success_if(false)
        }
    }
}

/// The status of this machine's agent: as it came, and as the views read it.
pub async fn ask(location: &Location) -> anyhow::Result<(Value, Status)> {
    let Some(body) = socket::local_status(location).await? else {
        anyhow::bail!(
            "no agent runs on {}; {}",
            location.state_dir.display(),
            lookup::how_to_start(&location.state_dir)
        );
    };
    let json = serde_json::from_slice(&body).context("the agent's status is not JSON")?;
    let status = Status::from_json(&body)?;
    Ok((json, status))
}
