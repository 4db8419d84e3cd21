---
# Owned by the service's user and not by its group, whose members must not read a token.
- name: Write this host's own lines of the sheet of tokens
  ansible.builtin.copy:
    content: "{{ lookup('meris_agent_own_tokens', meris_agent_tokens_file, name=__meris_agent_name, mode=__meris_agent_mode) }}"
    dest: "{{ __meris_agent_tokens }}"
    owner: meris-agent
    group: root
    mode: "0400"
  diff: false
