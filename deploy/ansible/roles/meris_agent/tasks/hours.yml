---
- name: Sum this host's history
  meris_agent_history:
    since: "{{ meris_agent_since }}"
    until: "{{ meris_agent_until or omit }}"
  register: __meris_agent_history
  # The table names the hosts that are missing from its total.
  failed_when: false
  ignore_unreachable: true

- name: Print each host's hours, and the fleet's # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ ansible_play_batch | zip(__meris_agent_results) | meris_agent_hours_lines }}"
  vars:
    __meris_agent_results: "{{ ansible_play_batch | map('extract', hostvars, '__meris_agent_history') }}"
  run_once: true
