---
- name: Return the GPUs to service
  hosts: meris_agents
  become: true
  gather_facts: false
  tasks:
    - name: Return the GPUs to service
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: resume
