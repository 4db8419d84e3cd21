---
- name: Ask the agent for its status
  ansible.builtin.command: meris-agent status --json
  register: __meris_agent_asked
  check_mode: false
  changed_when: false
  failed_when: false
  ignore_unreachable: true

- name: Print one line for each host # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ ansible_play_batch | zip(__meris_agent_results) | meris_agent_status_lines }}"
  vars:
    __meris_agent_results: "{{ ansible_play_batch | map('extract', hostvars, '__meris_agent_asked') }}"
  run_once: true
