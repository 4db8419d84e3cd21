---
- name: Take the GPUs out of service
  ansible.builtin.include_tasks: gpus.yml
  vars:
    __meris_agent_command: release
