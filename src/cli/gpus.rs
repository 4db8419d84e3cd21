use serde_json::{Value, json};

use super::args::Format;
use super::{Outcome, output, select, success_if};
use crate::agent::view::BackendReport;
use crate::process;
use crate::settings::Config;
use crate::store::Folder;
use crate::terminal::report::Report;
use crate::terminal::{pages, process_names};

pub async fn run(config: Config, format: Format) -> Outcome {
    let state = Folder::at(&config.state_dir).load().unwrap_or_else(|error| {
        output::warn(format_args!("{error} (so released and absent cards are not known here)"));
        Default::default()
    });
    let survey = process::survey(&config, &state).await?;
    let gpus = select::reports(&config, &survey);
    let backends = BackendReport::all(&survey.inventory, &[]);
    let listing = json!({"gpus": gpus, "backends": backends});
    output::either(format.json, &listing, describe(&listing))?;
    success_if(true)
}

fn describe(listing: &Value) -> String {
    let mut report = Report::from_value(listing);
    process_names::add(&mut report);
    pages::gpus::render(&report, output::layout())
}
