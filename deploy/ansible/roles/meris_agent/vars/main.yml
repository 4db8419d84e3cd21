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

# With a bad config, or none installed, there is no JSON.
__meris_agent_status: >-
  {{ __meris_agent_asked.stdout | from_json if __meris_agent_asked.stdout | default('')
     else {'ready': false, 'reasons': [__meris_agent_asked.stderr | default('') or 'it could not be run; install it first']} }}
__meris_agent_wants_code: >-
  {{ __meris_agent_status.sessions | default([]) | selectattr('state', 'in', ['unpaired', 'foreign', 'removed']) | list | length > 0 }}
