---
- name: Keep codes out of the config, which diffs show and every user can read
  ansible.builtin.assert:
    that: "'pairing' not in meris_agent_config"
    fail_msg: meris_agent_config can't set pairing; name a sheet of codes in meris_agent_codes_file.
    quiet: true

- name: Learn the package manager and the architecture
  ansible.builtin.setup:
    gather_subset: [min]
  when: ansible_facts.pkg_mgr is undefined or ansible_facts.architecture is undefined

- name: Copy the package
  ansible.builtin.copy:
    src: "{{ meris_agent_package_dir }}/{{ __meris_agent_package }}"
    dest: "{{ __meris_agent_cache }}/"
    mode: "0644"
  diff: false
  register: __meris_agent_copy

# In check mode a new package never reached the host, so the copy's change stands for its installation.
- name: Install the package
  when: not (ansible_check_mode and __meris_agent_copy is changed)
  block:
    - name: Install the .deb
      ansible.builtin.apt:
        deb: "{{ __meris_agent_cache }}/{{ __meris_agent_package }}"
        allow_downgrade: true
      when: __meris_agent_uses_deb

    - name: Install the .rpm
      ansible.builtin.dnf:
        name: "{{ __meris_agent_cache }}/{{ __meris_agent_package }}"
        allow_downgrade: true
        disable_gpg_check: true
      when: not __meris_agent_uses_deb

- name: Write the config
  ansible.builtin.template:
    src: agent.toml.j2
    dest: /etc/meris-agent/agent.toml
    mode: "0644"
    validate: meris-agent check --config %s
  register: __meris_agent_config_file

- name: Write the service's environment
  ansible.builtin.template:
    src: environment.j2
    dest: /etc/meris-agent/environment
    mode: "0600"
  diff: false
  register: __meris_agent_environment_file

# Not a handler: pairing needs the new config now, and must not flush the handlers of the caller's play.
- name: Run the agent on that config
  ansible.builtin.systemd:
    name: meris-agent
    enabled: true
    state: "{{ (__meris_agent_config_file is changed or __meris_agent_environment_file is changed) | ternary('restarted', 'started') }}"
  when: not (ansible_check_mode and __meris_agent_copy is changed)
