---
- name: Remove the package
  ansible.builtin.package:
    name: meris-agent
    state: absent

- name: Lift the mask that an unfinished install left # noqa: command-instead-of-module
  ansible.builtin.command:
    cmd: systemctl unmask meris-agent.service
    removes: /etc/systemd/system/meris-agent.service

- name: Remove its config, and the tokens if asked
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ ['/etc/meris-agent', __meris_agent_cache] + (['/var/lib/meris-agent'] if meris_agent_delete_tokens | bool else []) }}"
