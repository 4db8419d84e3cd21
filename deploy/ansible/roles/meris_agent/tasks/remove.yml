---
- name: Remove the package
  ansible.builtin.package:
    name: meris-agent
    state: absent

- name: Remove its config, and the tokens if asked
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ ['/etc/meris-agent', __meris_agent_cache] + (['/var/lib/meris-agent'] if meris_agent_delete_tokens | bool else []) }}"
