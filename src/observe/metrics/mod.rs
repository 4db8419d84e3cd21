//! The status as Prometheus metrics. `docs/metrics.md` is their manual.

mod gpus;
mod readings;
mod series;
mod sessions;

use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::MetricFamily;

use self::series::{Family, SubjectLabel, family};
use meris_core::status::{BackendReport, GpuReport, Status};

/// With more subjects than this, rendering gives way between metrics, so that a scrape delays no status.
const MANY_SUBJECTS: usize = 100;

const AGENT: &[Family<Status>] = &[
    family("meris_build_info", "The agent's version.", |status, out| {
        out.add_with(&[("version", &status.version)], true)
    }),
    family("meris_ready", "Whether /readyz answers 200.", |status, out| out.add(status.ready)),
    family("meris_pairing_attempts_total", "Codes tried.", |status, out| {
        out.add_tally("result", &["paired", "refused", "failed"], &status.pairing_attempts);
    }),
    family("meris_config_info", "The hash of the settings in force.", |status, out| {
        out.add_with(&[("hash", &status.config_hash)], true);
    }),
    family("meris_config_reloads_total", "Times that the configuration was read again.", |status, out| {
        out.add_tally("result", &["applied", "refused"], &status.config_reloads);
    }),
    family("meris_config_last_reload_successful", "0 from a refused reload until one is applied.", |status, out| {
        out.add(!status.last_reload_refused);
    }),
    family("meris_check_startable", "0 while lend.check can't be started, and 1 if it only says no.", |status, out| {
        out.add(status.check_startable);
    }),
    family("meris_kubelet_up", "Whether it is known which GPUs the pods have.", |status, out| {
        out.add(status.kubelet_up);
    }),
    family("meris_token_pool_exhausted", "Whether the node waits for a name, and the pool has none.", |status, out| {
        out.add(status.token_pool_exhausted);
    }),
];

const LOG: &[Family<u64>] =
    &[family("meris_log_lines_dropped_total", "Log lines lost because stderr was full.", |lines, out| out.add(*lines))];

const BACKEND: &[Family<BackendReport>] = &[
    family("meris_probe_up", "Whether the backend's latest listing worked.", |backend, out| out.add(backend.up)),
    family("meris_probe_errors_total", "Requests that the backend failed.", |backend, out| out.add(backend.errors)),
    family("meris_probe_restarts_total", "Children that hung, died or broke the rules.", |backend, out| {
        out.add(backend.restarts);
    }),
    family("meris_probe_duration_seconds", "How long the latest request for readings took.", |backend, out| {
        out.add(backend.read_seconds);
    }),
];

pub async fn render(status: &Status, dropped_log_lines: u64) -> String {
    let sessions = Vec::from_iter(&status.sessions);
    let seen = Vec::from_iter(&status.gpus);
    let monitored = Vec::from_iter(status.gpus.iter().filter(|gpu| gpu.monitored));
    let backends = Vec::from_iter(&status.backends);
    let by_gpu: SubjectLabel<GpuReport> = |gpu| Some(("gpu", &gpu.id));

    let mut text = String::new();
    append(&mut text, AGENT, &[status], |_| None).await;
    append(&mut text, LOG, &[&dropped_log_lines], |_| None).await;
    append(&mut text, sessions::SESSION, &sessions, |session| Some(("session", &session.name))).await;
    append(&mut text, gpus::MONITORED, &monitored, by_gpu).await;
    append(&mut text, gpus::SEEN, &seen, by_gpu).await;
    append(&mut text, readings::READINGS, &monitored, by_gpu).await;
    append(&mut text, BACKEND, &backends, |backend| Some(("backend", &backend.name))).await;
    // This reads /proc/self, which the kernel answers from memory.
    encode(&mut text, &ProcessCollector::for_self().collect());
    text
}

async fn append<T>(text: &mut String, families: &[Family<T>], subjects: &[&T], label: SubjectLabel<T>) {
    for family in families {
        encode(text, &[family.collect(subjects, label)]);
        if subjects.len() > MANY_SUBJECTS {
            tokio::task::yield_now().await;
        }
    }
}

fn encode(text: &mut String, families: &[MetricFamily]) {
    // Its only complaint is about a family with no series, which is rightly left out.
    let _ = TextEncoder::new().encode_utf8(families, text);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names<T>(families: &[Family<T>]) -> Vec<&'static str> {
        families.iter().map(|family| family.name).collect()
    }

    #[test]
    fn the_manual_names_every_metric() {
        let of_gpus = [gpus::MONITORED, gpus::SEEN, readings::READINGS].map(names).concat();
        for name in [names(AGENT), names(LOG), names(sessions::SESSION), of_gpus, names(BACKEND)].concat() {
            assert!(include_str!("../../../docs/metrics.md").contains(&format!("`{name}`")), "{name}");
        }
    }

    #[test]
    fn the_manual_gives_the_number_of_series_of_a_gpu_that_has_every_reading() {
        let of_one_gpu =
            include_str!("../../../tests/fixtures/metrics.txt").lines().filter(|line| line.contains("GPU-51a1"));
        let count = of_one_gpu.filter(|line| !line.starts_with("meris_gpu_xid")).count();
        assert!(include_str!("../../../docs/metrics.md").contains(&format!("at most {count} series")), "{count}");
    }
}
