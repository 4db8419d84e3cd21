---
- name: Read the old config
  ansible.builtin.slurp:
    src: /etc/meris-agent/agent.toml
  register: __meris_agent_old_config
  failed_when: false
  # A file that was written by hand may hold codes.
  no_log: true

# Check mode skips `validate` below. ca_file is left out, since an earlier task may have been about to create it.
- name: Have the agent check the values, in check mode, where this version already runs
  ansible.builtin.command:
    cmd: meris-agent check --config /dev/stdin
    stdin: "{{ __meris_agent_settings | dict2items | rejectattr('key', 'eq', 'ca_file') | items2dict | meris_agent_to_toml }}"
  check_mode: false
  changed_when: false
  when:
    - ansible_check_mode
    - __meris_agent_status_before.version | default('') == meris_agent_version

- name: Write the config
  ansible.builtin.template:
    src: agent.toml.j2
    dest: /etc/meris-agent/agent.toml
    mode: "0644"
    validate: meris-agent check --config %s
  register: __meris_agent_config_file

- name: Write the service's environment
  ansible.builtin.template:
    src: environment.j2
    dest: /etc/meris-agent/environment
    mode: "0600"
  diff: false
  register: __meris_agent_environment_file
