---
- name: Take the cards out of service
  ansible.builtin.include_tasks: cards.yml
  vars:
    __meris_agent_command: release
