---
# Not for the group, whose members must not read them. The agent reads them again when they change.
- name: Copy the metrics port's token, certificate and key
  ansible.builtin.copy:
    src: "{{ item.source }}"
    dest: "{{ item.path }}"
    owner: meris-agent
    group: root
    mode: "0400"
  loop: "{{ __meris_agent_metrics_files }}"
  loop_control:
    label: "{{ item.key }}"
  diff: false
