---
- name: Copy the package
  ansible.builtin.copy:
    src: "{{ meris_agent_package_dir }}/{{ __meris_agent_package }}"
    dest: "{{ __meris_agent_cache }}/"
    mode: "0644"
  diff: false
  register: __meris_agent_copy

- name: Install the package
  when: __meris_agent_has_package | bool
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
