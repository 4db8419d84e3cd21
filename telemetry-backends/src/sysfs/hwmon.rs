//! A GPU's folder of sensors. Their numbers differ between GPUs, so most are found by their labels.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::attribute::{entries, file_name, text};
use super::device::Device;

pub struct Hwmon {
    files: Vec<PathBuf>,
    /// From a label, such as `edge`, to the name of the file with its value, such as `temp1_input`.
    inputs: BTreeMap<String, String>,
}

impl Hwmon {
    pub fn of(device: &Device) -> Self {
        let files = device.hwmon().map(entries).unwrap_or_default();
        let mut inputs = BTreeMap::new();
        for file in &files {
            let Some(sensor) = file_name(file).strip_suffix("_label") else { continue };
            let Some(label) = text(file) else { continue };
            inputs.entry(label).or_insert_with(|| format!("{sensor}_input"));
        }
        Self { files, inputs }
    }

    pub fn file(&self, name: &str) -> Option<PathBuf> {
        self.files.iter().find(|path| file_name(path) == name).cloned()
    }

    pub fn labelled(&self, label: &str) -> Option<PathBuf> {
        self.file(self.inputs.get(label)?)
    }

    /// The file with the driver's limit for a labelled temperature.
    pub fn critical(&self, label: &str) -> Option<PathBuf> {
        self.file(&self.inputs.get(label)?.replace("_input", "_crit"))
    }

    pub fn edge_temperature(&self) -> Option<PathBuf> {
        // Older kernels have one sensor, the edge, and no labels.
        if self.file("temp1_label").is_none() {
            return self.labelled("edge").or_else(|| self.file("temp1_input"));
        }
        self.labelled("edge")
    }
}

pub fn sensor(file: &Option<PathBuf>) -> Option<f64> {
    let value: i64 = text(file.as_ref()?)?.parse().ok()?;
    Some(value as f64)
}
