---
- name: Check the keys of meris_agent_config
  ansible.builtin.fail:
    msg: "meris_agent_config: {{ meris_agent_config | meris_agent_config_problems | join('; ') }}"
  when: meris_agent_config | meris_agent_config_problems | length > 0

- name: Check that the control node has the files that are named
  ansible.builtin.fail:
    msg: "{{ item }}: the control node has no file {{ lookup('ansible.builtin.vars', item) }}; give its full path"
  loop:
    - meris_agent_tokens_file
    - meris_agent_metrics_token_file
    - meris_agent_metrics_tls_cert
    - meris_agent_metrics_tls_key
  when:
    - lookup('ansible.builtin.vars', item) | length > 0
    - query('ansible.builtin.first_found', files=[lookup('ansible.builtin.vars', item)], skip=true) | length == 0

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

- name: Close the metrics port to strangers
  ansible.builtin.include_tasks: metrics.yml
  when: __meris_agent_has_package | bool

- name: Install the Slurm prolog and epilog
  ansible.builtin.include_tasks: slurm.yml
  when: meris_agent_slurm | bool and __meris_agent_has_package | bool

- name: Write the config and the environment
  ansible.builtin.import_tasks: config.yml

- name: Run the agent on that config, except in check mode
  ansible.builtin.include_tasks: service.yml
  when: not ansible_check_mode
