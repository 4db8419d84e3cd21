---
- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Pair
  ansible.builtin.import_tasks: pair.yml
