---
- name: Refuse to replace a sheet, whose tokens may be the only copies
  ansible.builtin.fail:
    msg: set meris_agent_export_file to the full path of a file that doesn't exist yet
  when: meris_agent_export_file is not abs or meris_agent_export_file is exists

- name: Print this host's tokens
  ansible.builtin.command: meris-agent export --output -
  register: __meris_agent_export
  check_mode: false
  changed_when: false
  failed_when: false
  no_log: true

- name: Fail with the agent's reason if it gave none
  ansible.builtin.fail:
    msg: "no tokens from this host: {{ __meris_agent_export.stderr | default('') or 'install the agent first' }}"
  when: __meris_agent_export.rc != 0

# Each host's output starts with the same header, which `unique` keeps once.
- name: Write the sheet on the control node # noqa: run-once[task]
  ansible.builtin.copy:
    content: |
      {% for line in ansible_play_hosts | map('extract', hostvars, ['__meris_agent_export', 'stdout_lines']) | flatten | unique(true) %}
      {{ line }}
      {% endfor %}
    dest: "{{ meris_agent_export_file }}"
    mode: "0600"
  delegate_to: localhost
  become: false
  run_once: true
  diff: false
  no_log: true
