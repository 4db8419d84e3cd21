---
- name: Return one GPU to service
  ansible.builtin.include_tasks: gpus.yml
  vars:
    __meris_agent_command: resume
  when: meris_agent_gpu | length > 0

- name: Undo the drain of the whole host
  ansible.builtin.include_tasks: undrain.yml
  when: meris_agent_gpu | length == 0
