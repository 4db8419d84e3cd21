---
argument_specs:
  install:
    short_description: Installs or upgrades the agent, configures it, and fails unless it comes back
    options: &install
      meris_agent_version:
        description: The version to install. Change it to upgrade.
        type: str
        default: 0.3.0
      meris_agent_package_dir:
        description: The folder on the control node that holds the .deb and .rpm files. By default, the project's dist/.
        type: path
      meris_agent_public_key:
        description: An OpenPGP public key, on the control node. A package is then installed only if that key signed its checksum.
        type: path
        default: ""
      meris_agent_config:
        description: The agent's settings, as in its TOML file. They override the role's own name and on_fatal.
        type: dict
        default: {}
      meris_agent_environment:
        description: Variables for the service, such as HTTPS_PROXY. Never logged.
        type: dict
        default: {}
      meris_agent_tokens_file:
        description: The sheet of tokens, on the control node. It may be encrypted with ansible-vault. Each host gets only its own lines.
        type: path
        default: ""
      meris_agent_metrics_token_file:
        description: The metrics port's bearer token, on the control node. One for the whole fleet.
        type: path
        default: ""
      meris_agent_metrics_tls_cert:
        description: This host's certificate for the metrics port, on the control node.
        type: path
        default: ""
      meris_agent_metrics_tls_key:
        description: That certificate's key, on the control node.
        type: path
        default: ""
      meris_agent_slurm:
        description: Installs the Slurm prolog and epilog, which pause a job's GPUs.
        type: bool
        default: false
      meris_agent_slurm_prolog_dir:
        description: The folder whose scripts Slurm runs as its Prolog.
        type: path
        default: /etc/slurm/prolog.d
      meris_agent_slurm_epilog_dir:
        description: The folder whose scripts Slurm runs as its Epilog.
        type: path
        default: /etc/slurm/epilog.d
      meris_agent_ready_timeout: &ready_timeout
        description: Seconds to wait for the agent to become ready.
        type: int
        default: 90
  pair:
    short_description: Pairs the sessions that need it, and fails unless the agent is ready or drained
    options:
      meris_agent_codes_file: &codes_file
        description: The sheet of codes, on the control node. Needed only while a host is unpaired.
        type: path
        default: ""
      meris_agent_ready_timeout: *ready_timeout
  main:
    short_description: Does install, then pair
    options:
      <<: *install
      meris_agent_codes_file: *codes_file
  status:
    short_description: Prints one line for each host
    options: {}
  hours:
    short_description: Sums the GPU-hours in each host's history
    options:
      meris_agent_since:
        description: The start of the range, as `meris-agent history` takes it.
        type: str
        default: 7d
      meris_agent_until:
        description: The end of the range. Empty means now.
        type: str
        default: ""
  monitor:
    short_description: Tells Prometheus which hosts of the group meris_agents to scrape, and how
    options:
      meris_agent_targets_file:
        description: The list of agents to write. The scrape job, the token and the CA's certificate go beside it.
        type: path
        default: /etc/prometheus/meris-agent.targets.json
      meris_agent_prometheus_group:
        description: The group that may read the token.
        type: str
        default: prometheus
      meris_agent_metrics_ca_file:
        description: The CA that signed the agents' certificates, on the control node. It is read from the agents' variables.
        type: path
        default: ""
  export:
    short_description: Collects the hosts' tokens in one sheet
    options:
      meris_agent_export_file:
        description: The sheet to write, on the control node. It must not exist yet.
        type: path
        default: ""
  drain:
    short_description: Takes GPUs out of service, so that their driver can be upgraded
    options: &gpus
      meris_agent_gpu:
        description: One GPU's id or PCI address. Empty means the whole host.
        type: str
        default: ""
  resume:
    short_description: Returns drained GPUs to service, except those that were released before the drain
    options: *gpus
  remove:
    short_description: Removes the agent and its configuration
    options:
      meris_agent_delete_tokens:
        description: Also deletes the tokens, which can't be recovered.
        type: bool
        default: false
