//! Polls the kubelet's `PodResourcesLister`, which has no watch.

use std::time::{Duration, Instant};

use anyhow::Context;
use prost::Message;
use tokio::sync::watch;
use tokio::time::{sleep_until, timeout};
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use crate::allocations::{Allocations, Answer};
use crate::log::ChangeLog;
use crate::pod_resources::{LIST_PATH, ListPodResourcesRequest, ListPodResourcesResponse};
use crate::report::{Findings, Listing, shortened};

/// A device is listed about 0.45 s before its container starts. The kubelet allows its clients 100 calls a second.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Large answers are asked for less often, so that they cost little CPU, here and in the kubelet.
const MAX_BYTES_A_SECOND: f64 = (4 << 20) as f64;
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_MIB: usize = 16;
const MAX_ANSWER_BYTES: usize = MAX_ANSWER_MIB << 20;

pub async fn poll(
    socket: &str,
    mut allocations: Allocations,
    findings: &watch::Sender<Findings>,
) -> anyhow::Result<()> {
    let endpoint = Endpoint::from_shared(format!("unix://{socket}"))
        .with_context(|| format!("cannot use {socket} as the kubelet's socket; check --kubelet-socket"))?;
    // The channel connects again by itself, as after a restart of the kubelet.
    let mut client = Grpc::new(endpoint.connect_lazy()).max_decoding_message_size(MAX_ANSWER_BYTES);
    let start = Instant::now();
    let mut log = ChangeLog::default();
    loop {
        let asked_at = Instant::now();
        let answer = ask(&mut client, socket).await;
        let next_poll = asked_at + interval_after(&answer);
        let listing = allocations.update(start.elapsed(), answer);
        if findings.borrow().listing.as_ref() != Some(&listing) {
            log.line(describe_listing(&listing));
            findings.send_modify(|findings| findings.listing = Some(listing));
        }
        sleep_until(next_poll.into()).await;
    }
}

async fn ask(client: &mut Grpc<Channel>, socket: &str) -> Answer {
    let cause = match timeout(TIMEOUT, list(client)).await {
        Ok(Ok(response)) => return Answer::Pods(response.pod_resources),
        Ok(Err(error)) if is_too_large(&error) => {
            return Answer::TooLarge(format!(
                "the kubelet's answer is over the limit of {MAX_ANSWER_MIB} MiB; make the device plugin's units larger"
            ));
        }
        Ok(Err(error)) => error.root_cause().to_string(),
        Err(_) => format!("no answer within {} s", TIMEOUT.as_secs()),
    };
    Answer::Missing(format!(
        "cannot ask the kubelet on {socket}: {cause}; if this lasts, check the kubelet and watcher.kubeletRootDir"
    ))
}

async fn list(client: &mut Grpc<Channel>) -> anyhow::Result<ListPodResourcesResponse> {
    client.ready().await?;
    let codec = ProstCodec::<ListPodResourcesRequest, ListPodResourcesResponse>::default();
    let response = client.unary(Request::new(ListPodResourcesRequest {}), LIST_PATH.parse()?, codec).await?;
    Ok(response.into_inner())
}

/// tonic gives this code to a message that is over the client's limit.
fn is_too_large(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Status>().is_some_and(|status| status.code() == Code::OutOfRange)
}

fn interval_after(answer: &Answer) -> Duration {
    let bytes = match answer {
        Answer::Pods(pods) => pods.iter().map(Message::encoded_len).sum(),
        Answer::Missing(_) => 0,
        Answer::TooLarge(_) => MAX_ANSWER_BYTES,
    };
    POLL_INTERVAL.max(Duration::from_secs_f64(bytes as f64 / MAX_BYTES_A_SECOND))
}

fn describe_listing(listing: &Listing) -> String {
    match listing {
        Listing::Devices(devices) => format!("devices that the kubelet has given to pods: {}", devices.len()),
        Listing::Error(error) | Listing::Unreadable(error) => format!("warning: {}", shortened(error)),
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::UnixListener;

    use super::*;
    use crate::pod_resources::PodResources;

    fn answer_of(bytes: usize) -> Answer {
        Answer::Pods(vec![PodResources { name: "n".repeat(bytes), ..PodResources::default() }])
    }

    /// Starts each answer with gRPC's header for a message of this length, and sends no more of it.
    async fn announce_answers(listener: UnixListener, length: u32) {
        let (stream, _) = listener.accept().await.unwrap();
        let mut connection = h2::server::handshake(stream).await.unwrap();
        while let Some(Ok((_request, mut responder))) = connection.accept().await {
            let head = http::Response::builder().header("content-type", "application/grpc").body(()).unwrap();
            let not_compressed = [0];
            let header = [&not_compressed[..], &length.to_be_bytes()].concat();
            responder.send_response(head, false).unwrap().send_data(header.into(), true).unwrap();
        }
    }

    #[tokio::test]
    async fn an_answer_over_the_limit_is_unreadable_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("kubelet.sock");
        tokio::spawn(announce_answers(UnixListener::bind(&socket).unwrap(), MAX_ANSWER_BYTES as u32 + 1));
        let (findings, mut changes) = watch::channel(Findings::before_first_answers(true, false));
        let allocations = Allocations::new("meris/agent".to_owned(), Vec::new());

        tokio::select! {
            result = poll(socket.to_str().unwrap(), allocations, &findings) => result.unwrap(),
            result = changes.changed() => result.unwrap(),
        }

        let listing = findings.borrow().listing.clone();
        assert!(matches!(&listing, Some(Listing::Unreadable(why)) if why.contains("16 MiB")), "{listing:?}");
    }

    #[test]
    fn only_a_large_answer_slows_the_polling() {
        assert_eq!(interval_after(&answer_of(100_000)), POLL_INTERVAL);
        assert_eq!(interval_after(&answer_of(8 << 20)).as_secs(), 2);
    }
}
