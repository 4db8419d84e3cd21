---
# Waits until __meris_agent_awaited is true.
- name: Ask the agent for its status
  ansible.builtin.command: meris-agent status --json
  register: __meris_agent_asked
  # Any other exit code means that waiting won't help.
  until: __meris_agent_asked.rc not in [0, 1] or __meris_agent_awaited | bool
  retries: "{{ [meris_agent_ready_timeout | int // 2, 1] | max }}"
  delay: 2
  changed_when: false
  # The caller judges the last answer, after it has cleaned up. Running out of retries overrides failed_when.
  failed_when: false
  ignore_errors: true
