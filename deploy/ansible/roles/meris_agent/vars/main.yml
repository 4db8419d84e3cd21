---
__meris_agent_deb_arch: {x86_64: amd64, aarch64: arm64}
__meris_agent_uses_deb: "{{ ansible_facts.pkg_mgr == 'apt' }}"
__meris_agent_package: >-
  {{ 'meris-agent_%s-1_%s.deb' % (meris_agent_version, __meris_agent_deb_arch[ansible_facts.architecture])
     if __meris_agent_uses_deb else 'meris-agent-%s-1.%s.rpm' % (meris_agent_version, ansible_facts.architecture) }}
# In check mode a new package never reaches the host, so the copy's change stands for all that needs the package.
__meris_agent_has_package: "{{ not (ansible_check_mode and __meris_agent_copy is changed) }}"
__meris_agent_cache: /var/cache/meris-agent
__meris_agent_sheet: /etc/meris-agent/codes
__meris_agent_tokens: /etc/meris-agent/tokens
__meris_agent_prometheus_dir: "{{ meris_agent_targets_file | dirname }}"

__meris_agent_possible_metrics_files:
  - {key: metrics.token_file, source: "{{ meris_agent_metrics_token_file }}", path: /etc/meris-agent/metrics-token}
  - {key: metrics.tls_cert, source: "{{ meris_agent_metrics_tls_cert }}", path: /etc/meris-agent/tls.crt}
  - {key: metrics.tls_key, source: "{{ meris_agent_metrics_tls_key }}", path: /etc/meris-agent/tls.key}
__meris_agent_metrics_files: "{{ __meris_agent_possible_metrics_files | selectattr('source') }}"

# Every setting by its dotted key.
__meris_agent_base_settings:
  name: "{{ inventory_hostname }}"
  on_fatal: hold
  pairing.codes_file: "{{ __meris_agent_sheet }}"
  pairing.tokens_file: "{{ __meris_agent_tokens }}"
__meris_agent_metrics_settings: "{{ __meris_agent_metrics_files | items2dict(value_name='path') }}"
__meris_agent_settings: >-
  {{ __meris_agent_base_settings | combine(__meris_agent_metrics_settings, meris_agent_config | meris_agent_flatten) }}

__meris_agent_name: "{{ meris_agent_environment.MERIS_NAME | default(__meris_agent_settings.name) }}"
__meris_agent_mode: "{{ meris_agent_environment.MERIS_MODE | default(__meris_agent_settings.mode | default('per-host')) }}"
__meris_agent_state_dir: "{{ __meris_agent_settings.state_dir | default('/var/lib/meris-agent') }}"

__meris_agent_status_before: "{{ __meris_agent_before | meris_agent_parse_status }}"

# The last answer in tasks/await.yml.
__meris_agent_status: "{{ __meris_agent_asked | meris_agent_parse_status }}"
__meris_agent_problems: "{{ (__meris_agent_status.reasons + __meris_agent_status.warnings | default([])) | join('; ') }}"
__meris_agent_drained: "{{ __meris_agent_status | meris_agent_is_drained }}"
__meris_agent_wants_code: "{{ __meris_agent_status | meris_agent_wants_code }}"
__meris_agent_came_back: "{{ __meris_agent_status | meris_agent_came_back(__meris_agent_status_before) }}"
__meris_agent_wants_restart: "{{ __meris_agent_status | meris_agent_wants_restart }}"
__meris_agent_runs_what_was_written: >-
  {{ __meris_agent_status.config_hash | default('') == (__meris_agent_written.stdout | from_json).config_hash }}
