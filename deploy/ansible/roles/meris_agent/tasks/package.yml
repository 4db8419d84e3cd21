---
- name: Copy the package, unless it fails the check of its signature
  ansible.builtin.copy:
    src: "{{ lookup('meris_agent_signed', __meris_agent_path, key=meris_agent_public_key) if meris_agent_public_key else __meris_agent_path }}"
    dest: "{{ __meris_agent_cache }}/"
    mode: "0644"
  vars:
    __meris_agent_path: "{{ meris_agent_package_dir }}/{{ __meris_agent_package }}"
  diff: false
  register: __meris_agent_copy

# A new package starts its unit, which may find an earlier install's tokens and lend with none of the rules.
# The mask outlasts a run that is cut off, and a reboot. service.yml lifts it once the settings have been checked.
- name: Keep a new install from starting before it has its settings # noqa: command-instead-of-module
  ansible.builtin.command:
    cmd: systemctl mask meris-agent.service
    creates: /usr/bin/meris-agent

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
        # The signature is checked above, so the host needs no key.
        disable_gpg_check: true
      when: not __meris_agent_uses_deb
