---
- name: Have the agent start at boot
  ansible.builtin.systemd:
    name: meris-agent
    enabled: true
  register: __meris_agent_unit

# Not handlers: pairing needs the new config now, and must not flush the handlers of the caller's play.
- name: Apply what changed
  when: __meris_agent_config_file is changed or __meris_agent_environment_file is changed
  block:
    - name: Reload the agent where that is enough, which keeps its sessions
      ansible.builtin.systemd:
        name: meris-agent
        state: reloaded
      vars:
        __meris_agent_old_toml: "{{ __meris_agent_old_config.content | default('') | b64decode }}"
      register: __meris_agent_reload
      when:
        - __meris_agent_environment_file is not changed
        - __meris_agent_unit.status.CanReload == 'yes'
        - not __meris_agent_old_toml | meris_agent_needs_restart(__meris_agent_settings | meris_agent_to_toml)

    - name: Restart it otherwise
      ansible.builtin.systemd:
        name: meris-agent
        state: restarted
      when: __meris_agent_reload is skipped

- name: Start the agent if it is stopped
  ansible.builtin.systemd:
    name: meris-agent
    state: started
