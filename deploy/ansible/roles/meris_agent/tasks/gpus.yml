---
- name: Run meris-agent {{ __meris_agent_command }}
  ansible.builtin.command:
    argv: "{{ ['meris-agent', __meris_agent_command, '--json'] + (['--gpu', meris_agent_gpu] if meris_agent_gpu else []) }}"
  register: __meris_agent_gpus
  changed_when: __meris_agent_gpus.rc == 0 and (__meris_agent_gpus.stdout | from_json).changed
