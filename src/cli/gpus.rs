use serde_json::{Value, json};

use super::args::Format;
use super::{Outcome, output, select, success_if};
use crate::os::process;
use crate::state_folder::Folder;
use crate::ui::report::Report;
use crate::ui::{pages, process_names};
use meris_core::agent::view::BackendReport;
use meris_core::config::Config;

pub async fn run(config: Config, format: Format) -> Outcome {
    let state = Folder::at(&config.state_dir).load().unwrap_or_else(|error| {
        output::warn(format_args!("{error} (so released and absent GPUs are not known here)"));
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
