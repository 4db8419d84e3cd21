---
- name: Take the cards out of service
  hosts: meris_agents
  become: true
  gather_facts: false
  tasks:
    - name: Take the cards out of service
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: drain
