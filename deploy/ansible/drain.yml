---
- name: Take the GPUs out of service
  hosts: meris_agents
  become: true
  gather_facts: false
  tasks:
    - name: Take the GPUs out of service
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: drain
