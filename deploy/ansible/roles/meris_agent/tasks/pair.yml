---
# A real run needs the sheet only for a host that wants a code, and the copy below then fails without it.
- name: Check that the sheet of codes exists, in check mode
  ansible.builtin.fail:
    msg: "meris_agent_codes_file: the control node has no file {{ meris_agent_codes_file }}; give its full path"
  when:
    - ansible_check_mode
    - meris_agent_codes_file | length > 0
    - query('ansible.builtin.first_found', files=[meris_agent_codes_file], skip=true) | length == 0

- name: Pair, except in check mode
  when: not ansible_check_mode
  block:
    - name: Wait until the agent is ready, is drained or wants a code
      ansible.builtin.include_tasks: await.yml
      vars:
        __meris_agent_awaited: "{{ __meris_agent_status.ready or __meris_agent_drained | bool or __meris_agent_wants_code | bool }}"

    - name: Note whether it needs pairing
      ansible.builtin.set_fact:
        __meris_agent_needs_pairing: "{{ __meris_agent_wants_code | bool and not __meris_agent_drained | bool }}"

    # The agent reads the sheet and picks its own rows, so no code passes through a variable or a command line.
    - name: Copy the sheet
      ansible.builtin.copy:
        src: "{{ meris_agent_codes_file }}"
        dest: "{{ __meris_agent_sheet }}"
        owner: meris-agent
        group: root
        mode: "0400"
      diff: false
      when:
        - __meris_agent_needs_pairing | bool
        - meris_agent_codes_file | length > 0

    - name: Wait until the agent has taken a code or a token
      ansible.builtin.include_tasks: await.yml
      vars:
        __meris_agent_awaited: "{{ __meris_agent_status.ready }}"
      when:
        - __meris_agent_needs_pairing | bool
        - meris_agent_codes_file | length > 0 or meris_agent_tokens_file | length > 0

    - name: Remove the sheet, which holds other hosts' codes
      ansible.builtin.file:
        path: "{{ __meris_agent_sheet }}"
        state: absent

    - name: Fail with the agent's reasons unless it is ready or drained
      ansible.builtin.fail:
        msg: "meris-agent is not ready: {{ __meris_agent_problems }}"
      when: not (__meris_agent_status.ready or __meris_agent_drained | bool)
