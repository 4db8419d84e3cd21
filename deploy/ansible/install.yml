---
- name: Install or upgrade the agent
  hosts: meris_agents
  become: true
  gather_facts: false
  tasks:
    - name: Install or upgrade the agent
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: install
