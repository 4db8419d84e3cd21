---
- name: Print one line for each host
  hosts: meris_agents
  become: true
  gather_facts: false
  tasks:
    - name: Print one line for each host
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: status
