---
- name: Install or upgrade the agent
  hosts: meris_agents
  become: true
  gather_facts: false
  # One host goes first. By default, any host that fails or doesn't come back ends the run.
  serial: "{{ meris_agent_install_batch | default([1, 5, 50]) }}"
  max_fail_percentage: "{{ meris_agent_max_fail_percentage | default(0) }}"
  tasks:
    - name: Install or upgrade the agent
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: install
