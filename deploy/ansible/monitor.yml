---
- name: List the agents for Prometheus, which rereads the list by itself
  hosts: meris_prometheus
  become: true
  gather_facts: false
  tasks:
    - name: Write the targets
      ansible.builtin.template:
        src: targets.json.j2
        dest: "{{ meris_agent_targets_file | default('/etc/prometheus/meris-agent.targets.json') }}"
        mode: "0644"
