---
- name: Tell Prometheus which agents to scrape, and how
  hosts: meris_prometheus
  become: true
  gather_facts: false
  tasks:
    - name: Tell Prometheus which agents to scrape, and how
      ansible.builtin.include_role:
        name: meris_agent
        tasks_from: monitor
