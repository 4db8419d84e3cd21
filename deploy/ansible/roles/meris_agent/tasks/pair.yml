---
- name: Pair, except in check mode
  when: not ansible_check_mode
  block:
    - name: Wait until the agent is ready or wants a code
      ansible.builtin.include_tasks: await.yml
      vars:
        __meris_agent_or_wants_code: true

    # The agent reads the sheet and picks its own rows, so no code passes through a variable or a command line.
    - name: Copy the sheet
      ansible.builtin.copy:
        src: "{{ meris_agent_codes_file }}"
        dest: "{{ __meris_agent_sheet }}"
        group: meris-agent
        mode: "0640"
      diff: false
      register: __meris_agent_sheet_copy
      when: meris_agent_codes_file | length > 0 and __meris_agent_wants_code

    - name: Wait until the agent has paired
      ansible.builtin.include_tasks: await.yml
      when: __meris_agent_sheet_copy is not skipped

    - name: Remove the sheet, which holds other hosts' codes
      ansible.builtin.file:
        path: "{{ __meris_agent_sheet }}"
        state: absent

    - name: Fail with the agent's reasons unless it is ready
      ansible.builtin.fail:
        msg: "meris-agent is not ready: {{ (__meris_agent_status.reasons + __meris_agent_status.warnings | default([])) | join('; ') }}"
      when: not __meris_agent_status.ready
