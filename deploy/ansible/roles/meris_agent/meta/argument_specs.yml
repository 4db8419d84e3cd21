---
argument_specs:
  install:
    short_description: Installs or upgrades the agent, configures it and starts it
    options: &install
      meris_agent_version:
        description: The version to install. Change it to upgrade.
        type: str
        default: 0.1.0
      meris_agent_package_dir:
        description: The folder on the control node that holds the .deb and .rpm files. By default, the project's dist/.
        type: path
      meris_agent_config:
        description: The agent's settings, as in its TOML file, laid over the role's own (name, on_fatal, pairing.codes_file).
        type: dict
        default: {}
      meris_agent_environment:
        description: Variables for the service, such as HTTPS_PROXY. Never logged.
        type: dict
        default: {}
  pair:
    short_description: Pairs the sessions that need it, and fails unless the agent becomes ready
    options: &pair
      meris_agent_codes_file:
        description: The sheet of codes, on the control node. Needed only while a host is unpaired.
        type: path
        default: ""
      meris_agent_ready_timeout:
        description: Seconds to wait for the agent to become ready.
        type: int
        default: 90
  main:
    short_description: Does install, then pair
    options:
      <<: [*install, *pair]
  drain:
    short_description: Takes cards out of service, so that their driver can be upgraded
    options: &cards
      meris_agent_gpu:
        description: One card's id or PCI address. Empty means every card.
        type: str
        default: ""
  resume:
    short_description: Returns drained cards to service
    options: *cards
  remove:
    short_description: Removes the agent and its configuration
    options:
      meris_agent_delete_tokens:
        description: Also deletes the tokens, which can't be recovered.
        type: bool
        default: false
