//! `unpair`: the one way to forget a token.

use serde_json::json;

use super::args::Target;
use super::client::{Client, unexpected};
use super::{Outcome, output, success_if};
use meris_core::agent::requests::{Answer, Request};

pub async fn run(client: Client, target: Target) -> Outcome {
    let server = client.config.server.to_string();
    let request = Request::Unpair { server: server.clone(), gpu: target.gpu };
    let Answer::Unpaired { changed, name, gpu, forgot_gpu } = client.ask(request).await?.answer else {
        return Err(unexpected());
    };

    let mut text = match (&name, &gpu) {
        (Some(name), _) => format!("forgot the token of {name}; remove that device in the dashboard too"),
        (None, None) => format!("the host has no token for {server}; to forget a GPU's, give --gpu"),
        (None, Some(id)) => format!("{id} has no token of its own for {server}"),
    };
    let forgotten_gpu = gpu.filter(|_| forgot_gpu);
    if let Some(id) = &forgotten_gpu {
        text += &format!("\nforgot the GPU {id}, which is gone");
    }
    let json = json!({"changed": changed, "name": name, "forgotten_gpu": forgotten_gpu});
    output::either(target.format.json, &json, text)?;
    success_if(true)
}
