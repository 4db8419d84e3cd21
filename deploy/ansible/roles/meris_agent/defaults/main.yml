---
# meta/argument_specs.yml describes each.
meris_agent_version: 0.3.0
meris_agent_package_dir: "{{ playbook_dir }}/../../dist"
meris_agent_public_key: ""
meris_agent_config: {}
meris_agent_environment: {}
meris_agent_codes_file: ""
meris_agent_tokens_file: ""
meris_agent_export_file: ""
meris_agent_ready_timeout: 90
meris_agent_slurm: false
meris_agent_slurm_prolog_dir: /etc/slurm/prolog.d
meris_agent_slurm_epilog_dir: /etc/slurm/epilog.d
meris_agent_gpu: ""
meris_agent_delete_tokens: false
meris_agent_metrics_token_file: ""
meris_agent_metrics_tls_cert: ""
meris_agent_metrics_tls_key: ""
meris_agent_metrics_ca_file: ""
meris_agent_targets_file: /etc/prometheus/meris-agent.targets.json
meris_agent_prometheus_group: prometheus
meris_agent_since: 7d
meris_agent_until: ""
