//! Records the agent's troubles as Events of its pod.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{REQUEST_TIMEOUT, describe_failure};
use crate::agent::Request;
use crate::log::ChangeLog;
use crate::report::shortened;
use crate::troubles::{News, Recorded};

/// How often an Event is tried again, and a lasting trouble is looked at.
const RETRY: Duration = Duration::from_secs(60);

/// Never returns.
pub async fn record(client: Client, pod_name: &str, pod_uid: &str, mut requests: watch::Receiver<Request>) {
    let pod = ObjectReference {
        api_version: Some("v1".to_owned()),
        kind: Some("Pod".to_owned()),
        namespace: Some(client.default_namespace().to_owned()),
        name: Some(pod_name.to_owned()),
        // `kubectl describe` finds a pod's Events by this.
        uid: Some(pod_uid.to_owned()),
        ..ObjectReference::default()
    };
    let api = Api::default_namespaced(client);
    let start = Instant::now();
    let mut recorded = Recorded::default();
    let mut log = ChangeLog::default();
    loop {
        let troubles = requests.borrow_and_update().troubles.clone();
        let due = troubles.map(|troubles| recorded.due(start.elapsed(), &troubles));
        for news in due.unwrap_or_default() {
            match create(&api, &pod, &news).await {
                Ok(()) => recorded.add(start.elapsed(), news),
                Err(error) => log.line(format!("warning: {}", describe_failure("record an Event", &error, "Role"))),
            }
        }
        tokio::select! {
            Ok(()) = requests.changed() => {}
            () = sleep(RETRY) => {}
        }
    }
}

async fn create(api: &Api<Event>, pod: &ObjectReference, news: &News) -> anyhow::Result<()> {
    let (kind, reason, message) = if news.has_ended {
        ("Normal", format!("{}Ended", news.reason), format!("over (was: {})", news.message))
    } else {
        ("Warning", news.reason.clone(), news.message.clone())
    };
    #[expect(clippy::disallowed_methods, reason = "the time is only shown, and decides nothing")]
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { generate_name: Some("meris-agent-".to_owned()), ..ObjectMeta::default() },
        involved_object: pod.clone(),
        source: Some(EventSource { component: Some("meris-agent".to_owned()), host: None }),
        type_: Some(kind.to_owned()),
        reason: Some(reason),
        message: Some(shortened(&message)),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    timeout(REQUEST_TIMEOUT, api.create(&PostParams::default(), &event)).await??;
    Ok(())
}
