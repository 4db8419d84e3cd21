---
__meris_agent_deb_arch: {x86_64: amd64, aarch64: arm64}
__meris_agent_uses_deb: "{{ ansible_facts.pkg_mgr == 'apt' }}"
__meris_agent_package: >-
  {{ 'meris-agent_%s-1_%s.deb' % (meris_agent_version, __meris_agent_deb_arch[ansible_facts.architecture])
     if __meris_agent_uses_deb else 'meris-agent-%s-1.%s.rpm' % (meris_agent_version, ansible_facts.architecture) }}
__meris_agent_cache: /var/cache/meris-agent
__meris_agent_sheet: /etc/meris-agent/codes

__meris_agent_base_config:
  name: "{{ inventory_hostname }}"
  on_fatal: hold
  pairing:
    codes_file: "{{ __meris_agent_sheet }}"

# A command that printed no JSON, such as one that isn't installed, gives its error as the reason.
__meris_agent_status: >-
  {{ __meris_agent_asked.stdout | from_json if __meris_agent_asked.stdout | default('')
     else {'ready': false, 'reasons': [__meris_agent_asked.stderr | default('') or __meris_agent_asked.msg]} }}
__meris_agent_wants_code: >-
  {{ __meris_agent_status.sessions | default([]) | selectattr('state', 'in', ['unpaired', 'foreign', 'removed']) | list | length > 0 }}
