---
- name: Pair the hosts that need it
  hosts: meris_agents
  become: true
  gather_facts: false
  # A batch in which every host fails, as when the codes have expired, ends the run.
  serial: "{{ meris_agent_batch | default(50) }}"
  tasks:
    - name: Pair the hosts that need it
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: pair
