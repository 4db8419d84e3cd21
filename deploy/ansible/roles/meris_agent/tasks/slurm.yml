---
# A folder that exists keeps its mode.
- name: Make the folders for Slurm's scripts
  ansible.builtin.command:
    argv: [install, --directory, --mode=755, "{{ item }}"]
    creates: "{{ item }}"
  loop:
    - "{{ meris_agent_slurm_prolog_dir }}"
    - "{{ meris_agent_slurm_epilog_dir }}"
  register: __meris_agent_slurm_folders

# Copies, because a link would dangle once the package is gone, and Slurm drains a node whose prolog can't run.
# The epilog goes first, so that no job is paused without it.
- name: Copy the scripts
  ansible.builtin.copy:
    remote_src: true
    src: /usr/share/meris-agent/slurm/{{ item.script }}
    dest: "{{ item.folder }}/meris-agent"
    owner: root
    group: root
    mode: "0755"
  loop:
    - {script: epilog, folder: "{{ meris_agent_slurm_epilog_dir }}"}
    - {script: prolog, folder: "{{ meris_agent_slurm_prolog_dir }}"}
  when: not (ansible_check_mode and __meris_agent_slurm_folders is changed)
