---
- name: Check the keys of meris_agent_config
  ansible.builtin.fail:
    msg: "meris_agent_config: {{ meris_agent_config | meris_agent_config_problems | join('; ') }}"
  when: meris_agent_config | meris_agent_config_problems | length > 0

- name: Check that the sheet of tokens exists
  ansible.builtin.fail:
    msg: "meris_agent_tokens_file: the control node has no file {{ meris_agent_tokens_file }}; give its full path"
  when:
    - meris_agent_tokens_file | length > 0
    - query('ansible.builtin.first_found', files=[meris_agent_tokens_file], skip=true) | length == 0

- name: Learn the package manager and the architecture
  ansible.builtin.setup:
    gather_subset: [min]
  when: ansible_facts.pkg_mgr is undefined or ansible_facts.architecture is undefined

- name: Note whether the agent is ready before anything changes
  ansible.builtin.command: meris-agent status --json
  register: __meris_agent_before
  check_mode: false
  changed_when: false
  failed_when: false

- name: Install the package
  ansible.builtin.import_tasks: package.yml

- name: Give the host its tokens
  ansible.builtin.include_tasks: tokens.yml
  when: meris_agent_tokens_file | length > 0 and __meris_agent_has_package | bool

- name: Install the Slurm prolog and epilog
  ansible.builtin.include_tasks: slurm.yml
  when: meris_agent_slurm | bool and __meris_agent_has_package | bool

- name: Write the config and the environment
  ansible.builtin.import_tasks: config.yml

- name: Run the agent on that config
  ansible.builtin.include_tasks: service.yml
  when: __meris_agent_has_package | bool

- name: See that the agent is back, except in check mode
  when: not ansible_check_mode
  block:
    - name: Wait until the agent is back
      ansible.builtin.include_tasks: await.yml
      vars:
        __meris_agent_awaited: "{{ __meris_agent_came_back }}"

    - name: Fail with the agent's reasons unless it is back
      ansible.builtin.fail:
        msg: "meris-agent did not come back: {{ __meris_agent_problems }}"
      when: not __meris_agent_came_back | bool
