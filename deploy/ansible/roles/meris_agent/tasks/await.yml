---
- name: Ask the agent for its status
  ansible.builtin.command: meris-agent status --json
  register: __meris_agent_asked
  until: __meris_agent_asked.rc != 1 or (__meris_agent_or_wants_code | default(false) and __meris_agent_wants_code)
  retries: "{{ [meris_agent_ready_timeout | int // 2, 1] | max }}"
  delay: 2
  changed_when: false
  # pair.yml judges the last answer, after it has cleaned up. Running out of retries overrides failed_when.
  failed_when: false
  ignore_errors: true
