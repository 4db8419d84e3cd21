//! Takes a command's request to the agent: the one that runs, or else one that the command runs itself.

use std::time::Duration;

use anyhow::anyhow;
use tokio::time::sleep;

use super::socket::{Call, RETRY, Silence};
use super::{Usage, output};
use crate::config_loader::Location;
use crate::daemon::control::{FullReply, LONGEST_REQUEST, REQUEST_PATH};
use crate::daemon::once;
use crate::os::clock::Clock;
use crate::state_folder::{COMMAND_PATIENCE, CommandLock, Folder};
use meris_core::agent::requests::{Answer, Refusal, Reply, Request};
use meris_core::config::Config;

/// A little longer than the agent itself waits for a release to take effect.
const RELEASE_PATIENCE: Duration = Duration::from_secs(17);
/// An agent that is starting may take 30 s to list its GPUs.
const USUAL_PATIENCE: Duration = Duration::from_secs(50);

pub struct Client {
    /// Its `state_dir` is the location's.
    pub config: Config,
    pub location: Location,
}

pub struct Answered {
    pub answer: Answer,
    pub agent_runs: bool,
}

impl Client {
    pub async fn ask(&self, request: Request) -> anyhow::Result<Answered> {
        let clock = Clock::start();
        loop {
            let asked = ask_the_running_agent(&self.location, &request, patience(&request)).await;
            if let Some(answer) = asked.map_err(advise_on_silence)? {
                return Ok(Answered { answer, agent_runs: true });
            }
            if !request.changes_the_state() {
                let state = Folder::at(&self.config.state_dir).load()?;
                let answer = accept(once::look_up(&self.config, state, request).await?)?;
                return Ok(Answered { answer, agent_runs: false });
            }
            match CommandLock::take(&Folder::prepare(&self.config.state_dir)?) {
                Ok(lock) => {
                    let answer = accept(once::carry_out(&self.config, lock, request, output::warn).await?)?;
                    return Ok(Answered { answer, agent_runs: false });
                }
                // Another command is at work, or an agent is starting.
                Err(error) if error.is_busy() && clock.now() < COMMAND_PATIENCE => sleep(RETRY).await,
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn advise_on_silence(error: anyhow::Error) -> anyhow::Error {
    if !error.is::<Silence>() {
        return error;
    }
    anyhow!("{error}. If it is stuck, stop it, and run this again: the command needs no agent")
}

fn patience(request: &Request) -> Duration {
    match request {
        Request::Pair(_) => LONGEST_REQUEST,
        Request::Release { gpu: None } => RELEASE_PATIENCE,
        _ => USUAL_PATIENCE,
    }
}

/// `None` where none runs.
pub async fn ask_the_running_agent(
    location: &Location,
    request: &Request,
    patience: Duration,
) -> anyhow::Result<Option<Answer>> {
    let mut call = Call::post(REQUEST_PATH, request, patience)?;
    if matches!(request, Request::Pair(_)) {
        call = call.only_once();
    }
    loop {
        let Some(FullReply { warnings, reply }) = call.json(location).await? else { return Ok(None) };
        for warning in warnings {
            output::warn(warning);
        }
        if reply != Err(Refusal::Stopping) {
            return accept(reply).map(Some);
        }
        sleep(RETRY).await;
    }
}

pub fn accept(reply: Reply) -> anyhow::Result<Answer> {
    reply.map_err(|refusal| match refusal {
        Refusal::Usage(text) => Usage(text).into(),
        refusal => refusal.into(),
    })
}

/// For an answer of another kind than its request.
pub fn unexpected() -> anyhow::Error {
    anyhow!("the running agent has answered another question; restart it if it is another version")
}
