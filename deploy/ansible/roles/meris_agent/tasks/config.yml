---
# Check mode skips `validate` below. Files are left out, since an earlier task may have been about to create them.
- name: Have the agent check the values, in check mode, where this version already runs
  ansible.builtin.command:
    cmd: meris-agent check --config /dev/stdin
    stdin: "{{ __meris_agent_settings | dict2items | rejectattr('key', 'in', __meris_agent_file_keys) | items2dict | meris_agent_to_toml }}"
  vars:
    __meris_agent_file_keys: [ca_file, metrics.token_file, metrics.tls_cert, metrics.tls_key]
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

- name: Write the service's environment
  ansible.builtin.template:
    src: environment.j2
    dest: /etc/meris-agent/environment
    mode: "0600"
  diff: false
