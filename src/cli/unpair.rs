use serde_json::json;

use super::args::Target;
use super::{Outcome, lookup, output, success_if};
use crate::process;
use crate::settings::Config;
use crate::state::{Change, Owner, Pairing};
use crate::store::Folder;

pub async fn run(config: Config, target: Target) -> Outcome {
    let (folder, server) = (Folder::prepare(&config.state_dir)?, config.server.to_string());
    let state = folder.load()?;
    let (mut owner, mut gone) = (Owner::Host, None);
    if let Some(text) = &target.gpu {
        let id = lookup::card_id(&config, &state, text).await?;
        // A released card isn't looked for, so its absence says nothing.
        let cards = process::survey(&config, &state).await?.inventory.cards;
        gone = cards.get(&id).filter(|card| card.backend.is_none() && !card.released).map(|_| id.clone());
        owner = Owner::Gpu(id);
    }
    state.pending(&server, &owner).map(Pairing::orphan_warning).iter().for_each(output::warn);
    let device = state.device(&server, &owner);
    let mut text = match (device, &owner) {
        (Some(device), _) => format!("forgot the token of {}; remove that device in the dashboard too", device.name),
        (None, Owner::Host) => format!("the host has no token for {server}; to forget a card's, give --gpu"),
        (None, Owner::Gpu(id)) => format!("{id} has no token of its own for {server}"),
    };
    text.extend(gone.iter().map(|id| format!("\nforgot the card {id}, which is gone")));
    let changes =
        Vec::from_iter([Change::Unpaired { server, owner }].into_iter().chain(gone.clone().map(Change::CardForgotten)));
    let json =
        json!({"changed": folder.update(&changes)?, "name": device.map(|device| &device.name), "forgotten_gpu": gone});
    output::either(target.format.json, &json, text)?;
    success_if(true)
}
