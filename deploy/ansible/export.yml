---
- name: Collect the hosts' tokens in one sheet
  hosts: meris_agents
  become: true
  gather_facts: false
  tasks:
    - name: Collect the hosts' tokens in one sheet
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: export
