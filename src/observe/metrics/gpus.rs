//! The metrics of each GPU, apart from its readings.

use super::series::{Family, family};
use meris_core::status::{GpuReport, GpuState, Reason};

/// For the GPUs that could be lent, now or earlier.
pub const MONITORED: &[Family<GpuReport>] = &[
    family("meris_gpu_info", "What the GPU is, and who reads and lends it.", |gpu, out| {
        let pci = gpu.pci.map(String::from).unwrap_or_default();
        let index = gpu.index.to_string();
        // The first is the one that people know, such as /dev/nvidia3.
        let device = gpu.device_files.first().and_then(|path| path.to_str());
        let labels = [
            ("name", gpu.name.as_str()),
            ("vendor", &gpu.vendor),
            ("driver", gpu.driver.as_deref().unwrap_or_default()),
            ("pci", &pci),
            ("backend", gpu.backend.as_deref().unwrap_or_default()),
            ("session", gpu.session.as_deref().unwrap_or_default()),
            ("index", &index),
            ("device", device.unwrap_or_default()),
        ];
        out.add_with(&labels, true);
    }),
    family("meris_gpu_up", "Whether the GPU has a reading at most 10 s old.", |gpu, out| out.add(gpu.up)),
    family("meris_gpu_lent", "Whether the GPU is one that a session offers.", |gpu, out| out.add(gpu.lent)),
    family("meris_gpu_released", "Whether the GPU is taken out of service.", |gpu, out| out.add(gpu.released)),
    family("meris_gpu_resting", "1 while a laptop's GPU is left unread, so that it can power down.", |gpu, out| {
        if gpu.resting {
            out.add(true);
        }
    }),
    family("meris_gpu_busy", "Whether the GPU is reported as busy.", |gpu, out| out.add(gpu.busy)),
    family("meris_gpu_withheld", "1 for each reason that keeps the GPU out of its session.", |gpu, out| {
        for reason in Reason::ALL {
            out.add_with(&[("reason", reason.name())], gpu.withheld.iter().any(|hold| hold.reason == *reason));
        }
    }),
    family("meris_gpu_state", "1 for the state that the GPU is in.", |gpu, out| {
        for state in GpuState::ALL {
            out.add_with(&[("state", state.name())], gpu.state == *state);
        }
    }),
    family("meris_gpu_time_seconds_total", "Time that the GPU has spent in each state.", |gpu, out| {
        for (state, seconds) in &gpu.seconds_by_state {
            out.add_with(&[("state", state.name())], *seconds);
        }
    }),
    family("meris_gpu_arrivals_total", "Times that its owner has taken the GPU back.", |gpu, out| {
        out.add(gpu.arrivals)
    }),
    family("meris_gpu_pod_info", "1 for each pod that has the GPU.", |gpu, out| {
        for pod in &gpu.pods {
            out.add_with(&[("pod_namespace", &pod.namespace), ("pod_name", &pod.name)], true);
        }
    }),
    family("meris_gpu_xid_errors_total", "XID events since the agent started.", |gpu, out| {
        for (xid, count) in &gpu.xids {
            out.add_with(&[("xid", &xid.to_string())], *count);
        }
    }),
];

/// For every GPU that is seen.
pub const SEEN: &[Family<GpuReport>] = &[family("meris_gpu_passed_over", "Why the GPU can't be lent.", |gpu, out| {
    if let Some(reason) = &gpu.passed_over {
        out.add_with(&[("reason", reason)], true);
    }
})];
