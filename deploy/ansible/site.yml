---
- name: Install everywhere first, since that is slow and codes expire
  ansible.builtin.import_playbook: install.yml

- name: Monitor, so that a host that fails to pair is seen
  ansible.builtin.import_playbook: monitor.yml

- name: Pair in batches
  ansible.builtin.import_playbook: pair.yml
