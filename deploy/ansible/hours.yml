---
- name: Sum the fleet's GPU-hours
  hosts: meris_agents
  become: true
  gather_facts: false
  tasks:
    - name: Sum the fleet's GPU-hours
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: hours
