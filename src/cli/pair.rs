//! `pair`: trades a code for a token, or imports a token.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use serde_json::json;

use super::args::Format;
use super::client::{Answered, Client, unexpected};
use super::{Outcome, Usage, lookup, output, success_if};
use crate::config_loader::check_name;
use crate::os::files::read_text;
use meris_core::agent::requests::{Answer, Credential, Pair, Request, TokenScope};
use meris_core::protocol::{Code, Token};

const MAX_INPUT_BYTES: u64 = 4 << 10;

#[derive(Args)]
pub struct Arguments {
    /// The code, as XXXX-XXXX, or - to read it from stdin. It works once and lives 15 minutes
    #[arg(required_unless_present = "token_file", conflicts_with = "token_file")]
    code: Option<String>,
    /// Import the token in this file, or - for stdin, in place of a code
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// In per-card mode, the GPU: its id, PCI address or index [default: the first unpaired]
    #[arg(long, value_name = "SEL")]
    gpu: Option<String>,
    /// The device's name in the dashboard [default: the host's name, and -gpuN for a GPU]
    #[arg(long, value_parser = check_name)]
    name: Option<String>,
    /// Replace a token that still works
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: Client, arguments: Arguments) -> Outcome {
    let credential = credential(&arguments)?;
    // The running agent asks this too, but it may not have these settings yet.
    credential.refuse_in_a_dry_run(&client.config).map_err(|refusal| Usage(refusal.to_string()))?;
    let Arguments { gpu, name, force, format, .. } = arguments;
    let request = Request::Pair(Pair { scope: TokenScope::of(&client.config), credential, gpu, name, force });
    let Answered { answer, agent_runs } = client.ask(request).await?;
    let Answer::Paired { is_new, name, worker_id, gpu } = answer else { return Err(unexpected()) };

    let text = if !is_new {
        format!("{name} is already paired, so nothing was spent; --force replaces its token")
    } else if agent_runs {
        format!("paired {name}; the running agent has its token")
    } else {
        format!("paired {name}\nno agent runs yet; {}", lookup::how_to_start(&client.config.state_dir))
    };
    let result = if is_new { "paired" } else { "already_paired" };
    output::either(format.json, &json!({"result": result, "name": name, "worker_id": worker_id, "gpu": gpu}), text)?;
    success_if(true)
}

fn credential(arguments: &Arguments) -> anyhow::Result<Credential> {
    let read_stdin = || read_text(io::stdin(), MAX_INPUT_BYTES).context("cannot read stdin");
    if let Some(path) = &arguments.token_file {
        let text = if path == "-" { read_stdin()? } else { read_token_file(path)? };
        let token = Token::parse(&text).ok_or(Usage("--token-file must hold one token and nothing else".into()))?;
        return Ok(Credential::Token(token));
    }
    let typed = arguments.code.clone().unwrap_or_default();
    let text = if typed == "-" { read_stdin()? } else { typed };
    let code = text.parse::<Code>().map_err(|problem| Usage(problem.to_string()))?;
    Ok(Credential::Code(code))
}

fn read_token_file(path: &Path) -> anyhow::Result<String> {
    File::open(path).and_then(|file| read_text(file, MAX_INPUT_BYTES)).context("cannot read the --token-file")
}
