//! One row of a table of metrics, and the series that it gives.

use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use meris_core::status::Tally;

/// A metric, and how to get its series for one subject. A name that ends in `_total` is a counter.
pub struct Family<T> {
    pub name: &'static str,
    help: &'static str,
    fill: fn(&T, &mut Series),
}

pub const fn family<T>(name: &'static str, help: &'static str, fill: fn(&T, &mut Series)) -> Family<T> {
    Family { name, help, fill }
}

/// The label that tells a subject's series from the others', as its name and value.
pub type SubjectLabel<T> = fn(&T) -> Option<(&str, &str)>;

impl<T> Family<T> {
    pub fn collect(&self, subjects: &[&T], label: SubjectLabel<T>) -> MetricFamily {
        let is_counter = self.name.ends_with("_total");
        let mut series = Series { is_counter, subject: None, metrics: Vec::new() };
        for subject in subjects {
            series.subject = label(subject);
            (self.fill)(subject, &mut series);
        }
        let mut family = MetricFamily::default();
        family.set_name(self.name.into());
        family.set_help(self.help.into());
        family.set_field_type(if is_counter { MetricType::COUNTER } else { MetricType::GAUGE });
        family.set_metric(series.metrics);
        family
    }
}

/// A value of a series, or none where it is unknown.
pub trait Value {
    fn number(self) -> Option<f64>;
}

impl Value for f64 {
    fn number(self) -> Option<f64> {
        Some(self)
    }
}

impl Value for u64 {
    fn number(self) -> Option<f64> {
        Some(self as f64)
    }
}

impl Value for bool {
    fn number(self) -> Option<f64> {
        Some(self.into())
    }
}

impl<T: Value> Value for Option<T> {
    fn number(self) -> Option<f64> {
        self?.number()
    }
}

pub struct Series<'a> {
    is_counter: bool,
    subject: Option<(&'a str, &'a str)>,
    metrics: Vec<Metric>,
}

impl Series<'_> {
    /// An unknown value has no series.
    pub fn add(&mut self, value: impl Value) {
        self.add_with(&[], value);
    }

    pub fn add_with(&mut self, labels: &[(&str, &str)], value: impl Value) {
        if let Some(number) = value.number() {
            self.push(labels, number);
        }
    }

    /// The `known` labels start at 0, so that `increase()` sees their first event.
    pub fn add_tally(&mut self, label: &str, known: &[&str], tally: &Tally) {
        for value in known.iter().filter(|value| !tally.0.contains_key(**value)) {
            self.push(&[(label, value)], 0.0);
        }
        for (value, count) in &tally.0 {
            self.push(&[(label, value)], *count as f64);
        }
    }

    fn push(&mut self, labels: &[(&str, &str)], number: f64) {
        let mut metric = Metric::from_label(self.subject.iter().chain(labels).map(label_pair).collect());
        if self.is_counter {
            let mut counter = Counter::default();
            counter.set_value(number);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(number);
            metric.set_gauge(gauge);
        }
        self.metrics.push(metric);
    }
}

fn label_pair((name, value): &(&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name((*name).into());
    pair.set_value((*value).into());
    pair
}

pub fn ratio(percent: Option<f64>) -> Option<f64> {
    percent.map(|percent| percent / 100.0)
}
