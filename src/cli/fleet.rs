//! `fleet`: asks many hosts once. It keeps no more of an answer than it will print, as there may be thousands.

use std::cell::Cell;
use std::rc::Rc;

use clap::Args;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::task::spawn_local;

use super::args::Format;
use super::hosts::Hosts;
use super::{Outcome, output, success_if};
use crate::ui::client::{Answer, Client, Failure};
use crate::ui::pages::fleet::{Host, Summary, render};

/// What `--json` keeps of the answers until all are in. A host past that is asked again when its turn to be printed comes.
const MAX_KEPT_BYTES: usize = 128 << 20;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    hosts: Hosts,
    #[command(flatten)]
    format: Format,
}

pub async fn run(arguments: Arguments) -> Outcome {
    let clients = arguments.hosts.clients()?;
    if arguments.format.json { print_json(clients).await } else { print_table(clients).await }
}

/// All at once, as far as the client allows. What `keep` makes of each answer is in the order given.
async fn ask_all<T: 'static>(
    clients: Vec<Client>,
    keep: impl Fn(Client, Result<Answer, Failure>) -> T + Clone + 'static,
) -> anyhow::Result<Vec<T>> {
    let mut requests = Vec::new();
    for mut client in clients {
        let keep = keep.clone();
        requests.push(spawn_local(async move {
            let answer = client.status().await;
            keep(client, answer)
        }));
    }
    let mut kept = Vec::new();
    for request in requests {
        kept.push(request.await?);
    }
    Ok(kept)
}

async fn print_table(clients: Vec<Client>) -> Outcome {
    let summarize = |client: Client, answer: Result<Answer, Failure>| Host {
        name: client.target.name,
        answer: answer.map(|answer| Summary::of(&answer.status)),
    };
    let hosts = ask_all(clients, summarize).await?;
    output::say(render(&hosts, output::layout()))?;
    success_if(hosts.iter().all(Host::is_ready))
}

/// One host's part of `--json`.
#[derive(Serialize)]
struct Entry {
    target: String,
    error: Option<String>,
    status: Option<Box<RawValue>>,
    #[serde(skip)]
    is_ready: bool,
}

impl Entry {
    fn of(client: &Client, answer: Result<Answer, Failure>) -> Self {
        let target = client.target.given.clone();
        match answer {
            Ok(Answer { json, status }) => {
                Self { target, error: None, status: serde_json::from_slice(&json).ok(), is_ready: status.ready }
            }
            Err(failure) => Self { target, error: Some(failure.to_string()), status: None, is_ready: false },
        }
    }
}

async fn print_json(clients: Vec<Client>) -> Outcome {
    let room = Rc::new(Cell::new(MAX_KEPT_BYTES));
    let keep_if_there_is_room = move |client: Client, answer: Result<Answer, Failure>| {
        let bytes = answer.as_ref().map_or(0, |answer| answer.json.len());
        if bytes > room.get() {
            return (client, None);
        }
        room.set(room.get() - bytes);
        let entry = Entry::of(&client, answer);
        (client, Some(entry))
    };
    let asked = ask_all(clients, keep_if_there_is_room).await?;

    let count = asked.len();
    let mut all_are_ready = true;
    output::say(r#"{"hosts": ["#)?;
    for (number, (mut client, kept)) in (1..).zip(asked) {
        let entry = match kept {
            Some(entry) => entry,
            None => {
                let answer = client.status().await;
                Entry::of(&client, answer)
            }
        };
        all_are_ready &= entry.is_ready;
        let comma = if number < count { "," } else { "" };
        output::say(format_args!("{}{comma}", output::to_json(&entry)?))?;
    }
    output::say("]}")?;
    success_if(all_are_ready)
}
