---
# Nothing here asks what this run changed, since an earlier run may have been cut off between a write and its restart.
# It compares the agent that runs with the files. No handlers either: pairing needs the new settings now.
- name: Check the settings as the service reads them, with its user and its environment
  ansible.builtin.command:
    argv:
      - systemd-run
      - --quiet
      - --pipe
      - --collect
      - --uid=meris-agent
      - --setenv=MERIS_CONFIG=/etc/meris-agent/agent.toml
      - --setenv=STATE_DIRECTORY=/var/lib/meris-agent
      - --property=EnvironmentFile=/etc/meris-agent/environment
      - /usr/bin/meris-agent
      - check
      - --json
  register: __meris_agent_written
  changed_when: false

- name: Run the agent, now and at boot
  ansible.builtin.systemd:
    name: meris-agent
    masked: false
    enabled: true
    state: started

- name: Restart it if it runs an older program or has an older environment
  ansible.builtin.shell:
    executable: /bin/bash
    cmd: |
      process=/proc/$(systemctl show meris-agent --value --property=MainPID)
      has_the_program() { test $process/exe -ef /usr/bin/meris-agent; }
      checksum() { grep ^ENVIRONMENT_CHECKSUM= /etc/meris-agent/environment; }
      has_the_environment() { grep --quiet --null-data --fixed-strings --file=<(checksum) $process/environ; }
      if has_the_program && has_the_environment; then
        exit 0
      fi
      systemctl restart meris-agent && echo restarted
  register: __meris_agent_renewal
  changed_when: __meris_agent_renewal.stdout == 'restarted'

- name: Ask which settings are in force
  ansible.builtin.include_tasks: await.yml
  vars:
    __meris_agent_awaited: "{{ __meris_agent_status.config_hash is defined }}"

- name: Put the written settings in force
  when: not __meris_agent_runs_what_was_written | bool
  block:
    - name: Reload the agent, which keeps its sessions
      ansible.builtin.systemd:
        name: meris-agent
        state: reloaded

    - name: Wait until it has the settings, or says that they need a restart
      ansible.builtin.include_tasks: await.yml
      vars:
        __meris_agent_awaited: "{{ __meris_agent_runs_what_was_written | bool or __meris_agent_wants_restart | bool }}"

    - name: Restart it if a reload was not enough
      ansible.builtin.systemd:
        name: meris-agent
        state: restarted
      when: not __meris_agent_runs_what_was_written | bool

- name: Wait until the agent is back
  ansible.builtin.include_tasks: await.yml
  vars:
    __meris_agent_awaited: "{{ __meris_agent_came_back }}"

- name: Fail with the agent's reasons unless it is back
  ansible.builtin.fail:
    msg: "meris-agent did not come back: {{ __meris_agent_problems }}"
  when: not __meris_agent_came_back | bool

- name: Fail unless it runs the settings that were written
  ansible.builtin.fail:
    msg: meris-agent runs other settings than those written; look for a drop-in that sets some, with `systemctl cat meris-agent`
  when: not __meris_agent_runs_what_was_written | bool
