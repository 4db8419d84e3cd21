//! The socket in the state folder, on which commands reach the running agent.
//!
//! Its mode lets in the agent's user and group. The group may look and pause. The rest, and so anything that touches
//! a token, is for the agent's own user and root.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Method, Response, StatusCode};
use rustix::process::{Pid, PidfdFlags, geteuid, pidfd_open};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::unix::UCred;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::http;
use super::inbox::{Inbox, Input};
use super::replies::Message;
use super::threads::folder::{FolderWatcher, Task};
use crate::net::listener::{accept, answer, reply};
use meris_core::agent::requests::{Refusal, Reply, Request};
use meris_core::state::{Pause, Unpause};
use meris_core::status::Audience;

/// Takes a [`Request`], and gives a [`FullReply`].
pub const REQUEST_PATH: &str = "/request";
/// Has the agent read the pauses now. It is answered once no connection offers a paused GPU.
pub const REFRESH_PATH: &str = "/refresh";
/// Takes a [`Pause`] that couldn't be stored, and gives a `Result<(), String>`.
pub const HOLD_PATH: &str = "/pauses/hold";
/// Takes an [`Unpause`] for the pauses that aren't stored, and gives [`Unstored`].
pub const END_PATH: &str = "/pauses/end";
/// A GET gives the lines of the record that aren't saved yet.
pub const HISTORY_PATH: &str = "/history";

const MAX_CLIENTS: usize = 64;
const MAX_BODY_BYTES: usize = 128 << 10;
/// Longer than a `pair` takes, with a few ahead of it.
pub const LONGEST_REQUEST: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub struct FullReply {
    pub warnings: Vec<String>,
    pub reply: Reply,
}

/// The pauses that the agent has only in memory.
#[derive(Default, Serialize, Deserialize)]
pub struct Unstored {
    pub changed: usize,
    pub remaining: Vec<Pause>,
}

pub async fn serve(listener: UnixListener, inbox: Inbox, folder: FolderWatcher) {
    accept(listener, MAX_CLIENTS, |stream| serve_client(stream, inbox.clone(), folder.clone())).await;
}

async fn serve_client(stream: UnixStream, inbox: Inbox, folder: FolderWatcher) {
    let Ok(peer) = stream.peer_cred() else { return };
    let caller = Rc::new(Caller { peer, inbox, folder, may_stay: Notify::new() });
    let responder = caller.clone();
    let mut answering = Box::pin(answer(Box::new(stream), move |request| responder.clone().respond(request)));
    tokio::select! {
        () = &mut answering => {}
        // A task of its own is out of reach of the limits on clients, which would cut off a slow pairing's reply.
        () = caller.may_stay.notified() => {
            spawn_local(timeout(LONGEST_REQUEST, answering));
        }
    }
}

struct Caller {
    peer: UCred,
    inbox: Inbox,
    folder: FolderWatcher,
    may_stay: Notify,
}

/// Why a request over HTTP gets no answer.
type Failure = (StatusCode, &'static str);
/// Nothing has been done, so the command asks again.
const UNAVAILABLE: Failure = (StatusCode::SERVICE_UNAVAILABLE, "the agent is stopping, or has too many requests\n");

impl Caller {
    async fn respond(self: Rc<Self>, request: hyper::Request<Incoming>) -> Response<String> {
        let (head, body) = request.into_parts();
        let response = if head.method == Method::POST {
            self.post(head.uri.path(), body).await
        } else if head.uri.path() == HISTORY_PATH {
            self.unsaved_history().await
        } else {
            Ok(http::route(&self.inbox, Audience::Local, &head).await)
        };
        response.unwrap_or_else(|(status, text)| reply(status, "text/plain; charset=utf-8", text))
    }

    async fn unsaved_history(&self) -> Result<Response<String>, Failure> {
        let lines = self.inbox.ask(Input::AskUnsavedHistory).await.ok_or(UNAVAILABLE)?;
        Ok(reply(StatusCode::OK, "text/plain; charset=utf-8", lines))
    }

    async fn post(&self, path: &str, body: Incoming) -> Result<Response<String>, Failure> {
        match path {
            REQUEST_PATH => Ok(json(&self.ask(parse(body).await?).await?)),
            REFRESH_PATH => {
                self.folder.ask(Task::Look).await.ok_or(UNAVAILABLE)?;
                self.ask(Request::ConfirmPauses).await?.reply.map_err(|_| UNAVAILABLE)?;
                Ok(json(&()))
            }
            HOLD_PATH => Ok(json(&self.hold(parse(body).await?).await?)),
            END_PATH => {
                let request: Unpause = parse(body).await?;
                Ok(json(&self.folder.ask(|reply| Task::End(request, reply)).await.ok_or(UNAVAILABLE)?))
            }
            _ => Err((StatusCode::NOT_FOUND, "there is no such route\n")),
        }
    }

    async fn ask(&self, request: Request) -> Result<FullReply, Failure> {
        let mut warnings = Vec::new();
        if !request.is_open_to_the_group() {
            if self.peer.uid() != 0 && self.peer.uid() != geteuid().as_raw() {
                let refusal = "only root and the agent's own user may do this; use sudo";
                return Ok(FullReply { warnings, reply: Err(Refusal::Failed(refusal.into())) });
            }
            self.may_stay.notify_one();
        }
        let (sender, mut messages) = mpsc::unbounded_channel();
        self.inbox.send(Input::Request(request, sender)).await;
        loop {
            match messages.recv().await {
                Some(Message::Warning(warning)) => warnings.push(warning),
                Some(Message::Reply(reply)) => return Ok(FullReply { warnings, reply }),
                None => return Err((StatusCode::INTERNAL_SERVER_ERROR, "the agent has stopped\n")),
            }
        }
    }

    async fn hold(&self, pause: Pause) -> Result<Result<(), String>, Failure> {
        let mut process = None;
        if pause.command.is_some() {
            // `pause` is about to become its command, with the same pid.
            match self.open_process() {
                Ok(pidfd) => process = Some(pidfd),
                Err(error) => return Ok(Err(format!("it cannot watch the command: {error}"))),
            }
        }
        self.folder.ask(|reply| Task::Hold(Box::new(pause), process, reply)).await.ok_or(UNAVAILABLE)
    }

    fn open_process(&self) -> io::Result<OwnedFd> {
        let pid = self.peer.pid().and_then(Pid::from_raw).ok_or(io::Error::other("it is in another pid namespace"))?;
        Ok(pidfd_open(pid, PidfdFlags::empty())?)
    }
}

async fn parse<T: DeserializeOwned>(body: Incoming) -> Result<T, Failure> {
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
    let bytes = body.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "the request is over the limit of 128 KiB\n"))?;
    // Serde's own message is left out, as it may quote a token.
    serde_json::from_slice(&bytes.to_bytes()).map_err(|_| (StatusCode::BAD_REQUEST, "the request is unknown\n"))
}

fn json(value: &impl Serialize) -> Response<String> {
    match serde_json::to_string(value) {
        Ok(text) => reply(StatusCode::OK, "application/json", text),
        Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, "text/plain; charset=utf-8", error.to_string()),
    }
}
