//! `export`: writes this host's tokens to a sheet, from which it can take them back after a re-image.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::Args;
use serde_json::json;

use super::args::Format;
use super::client::{Client, unexpected};
use super::{Outcome, Usage, output, success_if};
use crate::sheets::names::gpu_name;
use crate::sheets::table::Row;
use crate::sheets::tokens_file::TokensFile;
use crate::sheets::tokens_text::{TokensText, can_hold_name};
use meris_core::agent::requests::{Answer, LeftOut, Request, StoredToken, TokenScope};
use meris_core::config::{Config, Server};
use meris_core::text::printable;

const LOCK_PATIENCE: Duration = Duration::from_secs(15 * 60);

#[derive(Args)]
pub struct Arguments {
    /// The sheet of tokens to create or update, or - to print it. Other hosts' lines are kept
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    format: Format,
}

fn reason_name(reason: LeftOut) -> &'static str {
    match reason {
        LeftOut::Foreign => "foreign",
        LeftOut::Rejected => "rejected",
        LeftOut::NoGpu { .. } => "no_gpu",
    }
}

fn explanation(reason: LeftOut) -> &'static str {
    match reason {
        LeftOut::Foreign => {
            "its token is foreign: it was made for other GPUs, as on a cloned disk. If this is the same machine, run \
             `meris-agent resume --adopt` first"
        }
        LeftOut::Rejected => "the server has rejected its token; run `meris-agent pair CODE` for a new one",
        LeftOut::NoGpu { .. } => "its GPU is missing, unreadable or excluded, so this host would not look its token up",
    }
}

pub async fn run(client: Client, arguments: Arguments) -> Outcome {
    let config = &client.config;
    let path = &arguments.output;
    if path == "-" && arguments.format.json {
        bail!(Usage("--output - prints the sheet, so it can't go with --json".into()));
    }
    if !can_hold_name(&config.name) {
        bail!(Usage(format!("a sheet of tokens can't hold the name {:?}; change `name`", printable(&config.name))));
    }
    let Answer::Tokens(devices) = client.ask(Request::Export(TokenScope::of(config))).await?.answer else {
        return Err(unexpected());
    };

    let mut exported = Vec::new();
    let mut left_out = Vec::new();
    for device in &devices {
        match device.number {
            Ok(None) => exported.push((config.name.clone(), device)),
            Ok(Some(number)) => exported.push((gpu_name(&config.name, number), device)),
            Err(reason) => left_out.push((reason, device)),
        }
    }
    exported.sort_by(|(a, _), (b, _)| a.len().cmp(&b.len()).then(a.cmp(b)));
    for (reason, device) in &left_out {
        output::warn(format_args!("{} is not exported: {}", printable(&device.paired_as), explanation(*reason)));
    }
    // A swapped GPU's token stays in the state for good, and is no reason to fail.
    let is_success = !exported.is_empty() && left_out.iter().all(|(reason, _)| matches!(reason, LeftOut::NoGpu { .. }));

    if path == "-" {
        let mut text = TokensText::default();
        add(&mut text, config, &exported)?;
        output::say(text.as_str().trim_end())?;
        return success_if(is_success);
    }
    let mut replaced = Vec::new();
    if !exported.is_empty() {
        let mut file = open_output(path, &config.server)?;
        refuse_to_drop_a_token(&file.text, config, &exported, &left_out)?;
        replaced = add(&mut file.text, config, &exported).map_err(|error| cannot_write(path, error))?;
        file.save().map_err(|error| cannot_write(path, error))?;
    }
    for name in &replaced {
        output::warn(format_args!(
            "replaced another token of {}, which stays in the sheet as a comment. If it is another host's with the same \
             name, give one of them a new `name`, and export both again",
            printable(name)
        ));
    }
    report(&arguments, &exported, &left_out, &replaced)?;
    success_if(is_success)
}

/// While a GPU is down, the next one takes its name. Its line may hold the only copy that outlasts a re-image.
fn refuse_to_drop_a_token(
    text: &TokensText,
    config: &Config,
    exported: &[(String, &StoredToken)],
    left_out: &[(LeftOut, &StoredToken)],
) -> anyhow::Result<()> {
    let is_replaced =
        |line_name: &str| exported.iter().any(|(name, _)| name.to_lowercase() == line_name.to_lowercase());
    let mut replaced_lines = text.entries_for(&config.server)?;
    replaced_lines.retain(|(_, entry)| is_replaced(&entry.name));

    for (reason, device) in left_out {
        let Some(id) = &device.gpu else { continue };
        if *reason != (LeftOut::NoGpu { may_return: true }) {
            continue;
        }
        if let Some((Row { line, .. }, _)) = replaced_lines.iter().find(|(_, entry)| entry.token == device.token) {
            bail!(
                "nothing was exported, as line {line} would lose the token of {id}, which can't be read; export again \
                 once it can, or run `meris-agent unpair --gpu {id}` if it is gone for good"
            );
        }
    }
    Ok(())
}

/// Returns the names under which the sheet had a token that isn't among these.
fn add(text: &mut TokensText, config: &Config, exported: &[(String, &StoredToken)]) -> io::Result<Vec<String>> {
    let lines: Vec<_> = exported.iter().map(|(name, device)| (name.as_str(), &device.token)).collect();
    let replaced = text.replace(&lines, &config.server)?;
    for (Row { line, .. }, entry) in text.entries_for(&config.server)? {
        let Some((name, _)) = exported.iter().find(|(_, device)| device.token == entry.token) else { continue };
        if name.to_lowercase() != entry.name.to_lowercase() {
            output::warn(format_args!(
                "line {line} gives the token of {name} to {} too; delete it, as two sessions with one token evict each other",
                printable(&entry.name)
            ));
        }
    }
    Ok(replaced)
}

fn report(
    arguments: &Arguments,
    exported: &[(String, &StoredToken)],
    left_out: &[(LeftOut, &StoredToken)],
    replaced: &[String],
) -> io::Result<()> {
    let exported_json = |(name, device): &(String, &StoredToken)| json!({"name": name, "paired_as": device.paired_as, "gpu": &device.gpu});
    let left_out_json = |(reason, device): &(LeftOut, &StoredToken)| json!({"paired_as": device.paired_as, "gpu": &device.gpu, "reason": reason_name(*reason)});
    let json = json!({
        "output": arguments.output.to_string_lossy(),
        "exported": exported.iter().map(exported_json).collect::<Vec<_>>(),
        "replaced": replaced,
        "left_out": left_out.iter().map(left_out_json).collect::<Vec<_>>(),
    });
    let names: Vec<_> = exported.iter().map(|(name, _)| name.as_str()).collect();
    let text = match names[..] {
        [] => "exported nothing".to_owned(),
        _ => format!("exported {} to {}", names.join(", "), arguments.output.display()),
    };
    output::either(arguments.format.json, &json, text)
}

/// Opens a sheet of tokens for writing, after any other `enroll` or `export` has finished with it.
pub fn open_output(path: &Path, server: &Server) -> anyhow::Result<TokensFile> {
    let mut opened = TokensFile::open(path, server, Duration::ZERO);
    if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        output::warn(format_args!("waiting for another `enroll` or `export` to finish with {}", path.display()));
        opened = TokensFile::open(path, server, LOCK_PATIENCE);
    }
    opened.map_err(|error| cannot_write(path, error))
}

pub fn cannot_write(path: &Path, error: io::Error) -> anyhow::Error {
    let advice = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space",
        ErrorKind::NotFound => "create its folder first",
        ErrorKind::PermissionDenied => "check the permissions of the file and its folder",
        ErrorKind::WouldBlock => "wait for it, or stop it",
        _ => "mend that, or give another --output",
    };
    anyhow!("cannot write {}: {error}; {advice}", path.display())
}
