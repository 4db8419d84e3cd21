use serde_json::json;

use super::args::Format;
use super::{Outcome, output, success_if};
use crate::daemon::once;
use crate::state_folder::Folder;
use crate::ui::pages;
use meris_core::agent::Survey;
use meris_core::config::Config;
use meris_core::status::Status;

pub async fn run(config: Config, format: Format) -> Outcome {
    let state = Folder::at(&config.state_dir).load().unwrap_or_else(|error| {
        output::warn(format_args!("{error} (so released and absent GPUs are not known here)"));
        Default::default()
    });
    let Survey { gpus, backends, .. } = once::survey(&config, state).await?;
    let listing = json!({"gpus": gpus, "backends": backends});
    let status = Status { gpus, backends, ..Status::default() };
    output::either(format.json, &listing, pages::gpus::render(&status, output::layout()))?;
    success_if(true)
}
