//! Which settings a running agent can take over.

use super::Config;

impl Config {
    /// These settings with the reloadable keys of `new`, and the other keys that differ, which need a restart.
    pub fn reloaded(&self, new: Config) -> (Config, Vec<&'static str>) {
        let needs_restart = self.keys_that_need_a_restart(&new);
        let mut merged = self.clone();
        merged.pairing = new.pairing;
        merged.gpus = new.gpus;
        merged.busy = new.busy;
        merged.lend = new.lend;
        merged.log.level = new.log.level;
        (merged, needs_restart)
    }

    fn keys_that_need_a_restart(&self, new: &Config) -> Vec<&'static str> {
        let differences = [
            ("server", self.server != new.server),
            ("allow_insecure", self.allow_insecure != new.allow_insecure),
            ("ca_file", self.ca_file != new.ca_file),
            ("name", self.name != new.name),
            ("mode", self.mode != new.mode),
            ("state_dir", self.state_dir != new.state_dir),
            ("on_fatal", self.on_fatal != new.on_fatal),
            ("telemetry.backends", self.telemetry.backends != new.telemetry.backends),
            ("telemetry.timeout", self.telemetry.timeout != new.telemetry.timeout),
            ("telemetry.sysfs_root", self.telemetry.sysfs_root != new.telemetry.sysfs_root),
            ("telemetry.nvml_library", self.telemetry.nvml_library != new.telemetry.nvml_library),
            ("telemetry.rocm_library", self.telemetry.rocm_library != new.telemetry.rocm_library),
            ("telemetry.nvidia_smi", self.telemetry.nvidia_smi != new.telemetry.nvidia_smi),
            ("telemetry.plugins", self.telemetry.plugins != new.telemetry.plugins),
            ("kubernetes.socket", self.kubernetes.socket != new.kubernetes.socket),
            ("metrics.listen", self.metrics.listen != new.metrics.listen),
            ("log.format", self.log.format != new.log.format),
        ];
        differences.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key).collect()
    }
}
