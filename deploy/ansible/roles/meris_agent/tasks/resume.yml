---
- name: Return the cards to service
  ansible.builtin.include_tasks: cards.yml
  vars:
    __meris_agent_command: resume
