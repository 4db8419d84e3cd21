//! The report as Prometheus metrics. `docs/metrics.md` is their manual.

use std::collections::HashMap;

use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use telemetry_backends::{Reading, Throttle};

use super::cards::{BackendReport, GpuReport};
use super::sessions::{SessionReport, SessionState, Tally};
use super::snapshot::Report;
use crate::protocol::close::Reason;
use crate::protocol::messages::ServerMessage;

const MIB: f64 = (1 << 20) as f64;

/// A name, its help, and what gives its series for one subject. A name that ends in `_total` is a counter.
type Family<T> = (&'static str, &'static str, fn(&T, &mut Series));

const SESSION: &[Family<SessionReport>] = &[
    ("meris_session_up", "Whether the server has welcomed the session.", |s, out| {
        out.flag(s.state == SessionState::Connected)
    }),
    ("meris_session_state", "1 for the state that the session is in.", |s, out| {
        SessionState::ALL
            .into_iter()
            .for_each(|state| out.labelled(&[("state", state.name())], (state == s.state).into()));
    }),
    ("meris_session_paused", "Whether the owner has paused lending.", |s, out| out.value(s.paused.map(f64::from))),
    ("meris_session_allocation_ratio", "The share that the owner lends.", |s, out| {
        out.value(s.allocation_percent.map(|percent| percent / 100.0));
    }),
    ("meris_session_lent_vram_bytes", "The memory that the owner lends.", |s, out| {
        out.value(s.lent_vram_mib.map(|mib| mib * MIB))
    }),
    ("meris_status_sent_total", "Status messages sent.", |s, out| out.count(s.statuses_sent)),
    ("meris_jobs_declined_total", "Jobs declined.", |s, out| out.count(s.jobs_declined)),
    ("meris_reconnects_total", "Connections ended or failed that are tried again.", |s, out| {
        out.tally("reason", &Reason::ALL.map(Reason::name), &s.reconnects);
    }),
    ("meris_closes_total", "Connections ended, by close code.", |s, out| {
        out.tally("code", &["4001", "4002", "4003"], &s.closes)
    }),
    ("meris_messages_received_total", "Messages from the server.", |s, out| {
        out.tally("type", &ServerMessage::KINDS, &s.messages_received);
    }),
];

/// A card and the session that lends it.
type Gpu<'a> = (&'a GpuReport, &'a str);

fn gpu_families<'a>() -> [Family<Gpu<'a>>; 13] {
    fn read((gpu, _): &Gpu, field: fn(&Reading) -> Option<f64>) -> Option<f64> {
        gpu.reading.as_ref().and_then(field)
    }
    [
        ("meris_gpu_info", "What the card is, and who reads and lends it.", |(gpu, session), out| {
            let pci = gpu.pci.map(String::from).unwrap_or_default();
            let [driver, backend] = [&gpu.driver, &gpu.backend].map(|text| text.as_deref().unwrap_or_default());
            let (name, vendor) = (gpu.name.as_str(), gpu.vendor.as_str());
            let labels = [
                ("name", name),
                ("vendor", vendor),
                ("driver", driver),
                ("pci", &pci),
                ("backend", backend),
                ("session", session),
            ];
            out.labelled(&labels, 1.0);
        }),
        ("meris_gpu_up", "Whether the card has a reading at most 10 s old.", |(gpu, _), out| out.flag(gpu.up)),
        ("meris_gpu_lent", "Whether the card is one that a session offers.", |(gpu, _), out| out.flag(gpu.lent)),
        ("meris_gpu_released", "Whether the card is taken out of service.", |(gpu, _), out| out.flag(gpu.released)),
        ("meris_gpu_busy", "Whether the card is reported as busy.", |(gpu, _), out| out.value(gpu.busy.map(f64::from))),
        ("meris_gpu_utilization_ratio", "Compute load.", |gpu, out| {
            out.value(
                read(gpu, |r| if r.asleep { Some(0.0) } else { r.compute_percent }).map(|percent| percent / 100.0),
            );
        }),
        ("meris_gpu_memory_used_bytes", "Memory in use.", |gpu, out| {
            out.value(read(gpu, |r| Some(r.memory_used_bytes? as f64)))
        }),
        ("meris_gpu_memory_total_bytes", "Memory size.", |(gpu, _), out| {
            out.value(gpu.memory_total_bytes.map(|b| b as f64))
        }),
        ("meris_gpu_temperature_celsius", "The edge sensor, else the junction.", |gpu, out| {
            out.value(read(gpu, |r| r.temperature_celsius));
        }),
        ("meris_gpu_power_watts", "Power draw.", |gpu, out| out.value(read(gpu, |r| r.power_watts))),
        ("meris_gpu_throttled", "Whether this holds the card's clocks down.", |(gpu, _), out| {
            let Some(active) = gpu.reading.as_ref().and_then(|reading| reading.throttled.as_ref()) else { return };
            Throttle::ALL
                .iter()
                .for_each(|reason| out.labelled(&[("reason", reason.name())], active.contains(reason).into()));
        }),
        ("meris_gpu_xid_errors_total", "XID events since the agent started.", |(gpu, _), out| {
            gpu.xids.iter().for_each(|(xid, count)| out.labelled(&[("xid", &xid.to_string())], *count as f64));
        }),
        ("meris_gpu_ecc_errors_total", "ECC errors since the driver loaded.", |(gpu, _), out| {
            let counts =
                gpu.reading.iter().flat_map(|r| [("corrected", r.ecc_corrected), ("uncorrected", r.ecc_uncorrected)]);
            counts
                .filter_map(|(kind, count)| Some((kind, count?)))
                .for_each(|(kind, n)| out.labelled(&[("kind", kind)], n as f64));
        }),
    ]
}

const BACKEND: &[Family<BackendReport>] = &[
    ("meris_probe_up", "Whether the back end's latest listing worked.", |b, out| out.value(b.up.map(f64::from))),
    ("meris_probe_errors_total", "Requests that the back end failed.", |b, out| out.count(b.errors)),
    ("meris_probe_restarts_total", "Children that hung, died or broke the rules.", |b, out| out.count(b.restarts)),
    ("meris_probe_duration_seconds", "How long the latest request for readings took.", |b, out| {
        out.value(b.read_seconds)
    }),
];

const AGENT: &[Family<Report>] = &[
    ("meris_build_info", "The agent's version.", |report, out| out.labelled(&[("version", &report.version)], 1.0)),
    ("meris_ready", "Whether /readyz answers 200.", |report, out| out.flag(report.ready)),
    ("meris_pairing_attempts_total", "Codes tried.", |report, out| {
        out.tally("result", &["paired", "refused", "failed"], &report.pairing_attempts);
    }),
];

/// Gives way between families, so that a scrape of a thousand sessions delays no status.
pub async fn render(report: &Report) -> String {
    let sessions = report.sessions.iter().flat_map(|s| s.gpus.iter().map(|id| (id.as_str(), s.name.as_str())));
    let session_of: HashMap<_, _> = sessions.collect();
    let monitored = report.gpus.iter().filter(|gpu| gpu.monitored);
    let gpus: Vec<Gpu> =
        monitored.map(|gpu| (gpu, session_of.get(gpu.id.as_str()).copied().unwrap_or_default())).collect();

    let mut text = String::new();
    append(&mut text, AGENT, std::slice::from_ref(report), |_| None).await;
    append(&mut text, SESSION, &report.sessions, |session| Some(("session", &session.name))).await;
    append(&mut text, &gpu_families(), &gpus, |(gpu, _)| Some(("gpu", &gpu.id))).await;
    append(&mut text, BACKEND, &report.backends, |backend| Some(("backend", &backend.name))).await;
    encode(&mut text, &ProcessCollector::for_self().collect());
    text
}

async fn append<T>(text: &mut String, families: &[Family<T>], subjects: &[T], label: fn(&T) -> Option<(&str, &str)>) {
    for (name, help, fill) in families {
        let mut series = Series { is_counter: name.ends_with("_total"), subject: None, metrics: Vec::new() };
        for subject in subjects {
            series.subject = label(subject);
            fill(subject, &mut series);
        }
        let mut family = MetricFamily::default();
        family.set_name((*name).into());
        family.set_help((*help).into());
        family.set_field_type(if series.is_counter { MetricType::COUNTER } else { MetricType::GAUGE });
        family.set_metric(series.metrics);
        encode(text, &[family]);
        if subjects.len() > 100 {
            tokio::task::yield_now().await;
        }
    }
}

fn encode(text: &mut String, families: &[MetricFamily]) {
    // Its only complaint is about a family with no series, which is rightly left out.
    let _ = TextEncoder::new().encode_utf8(families, text);
}

struct Series<'a> {
    is_counter: bool,
    subject: Option<(&'a str, &'a str)>,
    metrics: Vec<Metric>,
}

impl Series<'_> {
    fn labelled(&mut self, labels: &[(&str, &str)], value: f64) {
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        let mut metric = Metric::from_label(self.subject.iter().chain(labels).map(pair).collect());
        if self.is_counter {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        self.metrics.push(metric);
    }

    /// An unknown value has no series.
    fn value(&mut self, value: Option<f64>) {
        value.into_iter().for_each(|value| self.labelled(&[], value));
    }

    fn flag(&mut self, flag: bool) {
        self.labelled(&[], flag.into());
    }

    fn count(&mut self, count: u64) {
        self.labelled(&[], count as f64);
    }

    /// The `known` labels start at 0, so that `increase()` sees their first event.
    fn tally(&mut self, label: &str, known: &[&str], tally: &Tally) {
        let zeros = known.iter().filter(|known| !tally.0.contains_key(**known)).map(|known| (*known, 0));
        for (value, count) in zeros.chain(tally.0.iter().map(|(value, count)| (value.as_ref(), *count))) {
            self.labelled(&[(label, value)], count as f64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_names_every_metric() {
        let sessions = SESSION.iter().map(|family| family.0).chain(gpu_families().map(|family| family.0));
        for name in sessions.chain(BACKEND.iter().map(|family| family.0)).chain(AGENT.iter().map(|family| family.0)) {
            assert!(include_str!("../../docs/metrics.md").contains(&format!("`{name}`")), "{name}");
        }
    }
}
