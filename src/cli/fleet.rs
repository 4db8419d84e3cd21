use std::io::stdin;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::task::spawn_local;

use super::args::Format;
use super::{Outcome, Usage, output, success_if};
use crate::os::files;
use crate::ui::client::{self, Answer, Client, Failure};
use crate::ui::pages::fleet::{Host, render};
use crate::ui::targets::{self, MAX_FILE_BYTES, MAX_TARGETS, Target};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    hosts: Hosts,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Hosts {
    /// An agent's metrics address, such as rig-07, 10.0.0.7:9477 or [fd00::7]. The default port is 9477
    #[arg(value_name = "HOST[:PORT]")]
    hosts: Vec<Target>,
    /// A list of hosts with # comments, or a Prometheus targets file in JSON; - reads stdin
    #[arg(long, value_name = "FILE")]
    targets: Option<PathBuf>,
}

impl Hosts {
    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.targets.is_none()
    }

    /// Those of the command line, then those of the file.
    pub(super) fn targets(self) -> Result<Vec<Target>, Usage> {
        let mut targets = self.hosts;
        if let Some(path) = &self.targets {
            let listed = read_targets(path);
            targets.extend(listed.map_err(|cause| Usage(format!("cannot use --targets {}: {cause}", path.display())))?);
        }
        match targets.len() {
            0 => Err(Usage("no host is named; write `meris-agent fleet rig-01 rig-02`, or use --targets FILE".into())),
            1..=MAX_TARGETS => Ok(targets),
            count => Err(Usage(format!("{count} hosts are over the limit of {MAX_TARGETS}; ask them in parts"))),
        }
    }
}

fn read_targets(path: &Path) -> Result<Vec<Target>, String> {
    let text = if path == Path::new("-") {
        files::read_text(stdin(), MAX_FILE_BYTES)
    } else {
        files::read_text_file(path, MAX_FILE_BYTES)
    };
    let targets = targets::parse_file(&text.map_err(|error| error.to_string())?)?;
    if targets.is_empty() {
        return Err("it names no host; write one on each line, like rig-07".into());
    }
    Ok(targets)
}

type Asked = (Target, Result<Answer, Failure>);

pub async fn run(arguments: Arguments) -> Outcome {
    let asked = ask_all(arguments.hosts.targets()?).await?;
    if arguments.format.json {
        output::json(&Fleet { hosts: asked.iter().map(json_entry).collect() })?;
    } else {
        output::say(render(&Vec::from_iter(asked.iter().map(row)), output::layout()))?;
    }
    success_if(asked.iter().all(|(_, answer)| answer.as_ref().is_ok_and(|answer| answer.status.ready)))
}

/// All at once, as far as the client allows. The answers are in the order given.
async fn ask_all(targets: Vec<Target>) -> anyhow::Result<Vec<Asked>> {
    client::allow_many_sockets();
    let ask = async |target: Target| {
        let answer = Client::new(target.clone()).status().await;
        (target, answer)
    };
    let requests: Vec<_> = targets.into_iter().map(|target| spawn_local(ask(target))).collect();
    let mut asked = Vec::new();
    for request in requests {
        asked.push(request.await?);
    }
    Ok(asked)
}

fn row((target, answer): &Asked) -> Host<'_> {
    Host { name: &target.name, answer: answer.as_ref().map(|answer| &answer.status) }
}

#[derive(Serialize)]
struct Fleet<'a> {
    hosts: Vec<JsonEntry<'a>>,
}

#[derive(Serialize)]
struct JsonEntry<'a> {
    target: &'a str,
    error: Option<String>,
    status: Option<&'a RawValue>,
}

fn json_entry((target, answer): &Asked) -> JsonEntry<'_> {
    JsonEntry {
        target: &target.given,
        error: answer.as_ref().err().map(Failure::to_string),
        status: answer.as_ref().ok().map(|answer| &*answer.json),
    }
}
