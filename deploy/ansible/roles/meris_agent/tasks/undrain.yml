---
# During a drain, `status` shows every GPU as released. Only the state file tells which were released before it.
- name: Read what is released
  ansible.builtin.slurp:
    src: "{{ __meris_agent_state_dir }}/state.json"
  register: __meris_agent_state_file
  failed_when: false
  no_log: true

- name: Note what is released
  ansible.builtin.set_fact:
    __meris_agent_released: "{{ (__meris_agent_state_file.content | b64decode | from_json).released }}"
  when: __meris_agent_state_file.content is defined
  no_log: true

- name: Return every GPU to service
  ansible.builtin.include_tasks: gpus.yml
  vars:
    __meris_agent_command: resume
  when: __meris_agent_released.gpus | default([]) | length == 0

# `resume` returns every GPU, so the agent is stopped until the bad ones are released again. It has no session to lose.
# `resume --gpu` for each good one won't do, since that also makes the agent forget the GPU's faults.
- name: Return all but the GPUs that were released before the drain
  when:
    - __meris_agent_released.gpus | default([]) | length > 0
    - __meris_agent_released.all
  block:
    - name: Stop the agent
      ansible.builtin.systemd:
        name: meris-agent
        state: stopped
      register: __meris_agent_stop

    - name: Resume every GPU
      ansible.builtin.command: meris-agent resume
      changed_when: true

    - name: Release those GPUs again
      ansible.builtin.command:
        argv: [meris-agent, release, --gpu, "{{ item }}"]
      loop: "{{ __meris_agent_released.gpus }}"
      changed_when: true

    - name: Start the agent again # noqa: no-handler
      ansible.builtin.systemd:
        name: meris-agent
        state: started
      when: __meris_agent_stop is changed

- name: Name the GPUs that stay released
  ansible.builtin.debug:
    msg: "still released: {{ __meris_agent_released.gpus | join(', ') }}; to return one, set meris_agent_gpu"
  when: __meris_agent_released.gpus | default([]) | length > 0
