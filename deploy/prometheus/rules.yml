# Only the two fleet alerts are critical. docs/monitoring.md has a runbook entry under each alert's name.
groups:
  - name: meris-agent-sessions
    rules:
      # What a fault of the server or the network does to every host at once. Each cause has an alert below.
      - record: meris:trouble
        expr: up{job="meris-agent"} == 0
        labels: {cause: down}
      - record: meris:trouble
        expr: meris_session_state{state=~"removed|replaced|outdated"} == 1
        labels: {cause: stopped}
      - record: meris:trouble
        # A session sends 0.2 a second.
        expr: >-
          rate(meris_status_sent_total[5m]) < 0.1
          and ignoring (state) meris_session_state{state=~"connecting|connected|backoff"} == 1
        labels: {cause: few_statuses}
      - record: meris:trouble
        # A host that can't connect at all sends few statuses, and needs no second alert.
        expr: sum without (reason) (increase(meris_reconnects_total{reason!="connect_failed"}[15m])) > 10
        labels: {cause: reconnects}
      - record: meris:hosts_in_outage
        expr: >-
          count by (job) (count by (job, instance) (meris:trouble)) >= 3
          > count by (job) (up{job="meris-agent"}) / 4

      - alert: MerisFleetOutage
        expr: meris:hosts_in_outage
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} hosts, over a quarter of the fleet, are down or can't hold their sessions."
      - alert: MerisNoAgents
        expr: absent(up{job="meris-agent"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job meris-agent.

      - alert: MerisAgentDown
        expr: meris:trouble{cause="down"} unless on (job) meris:hosts_in_outage
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} can't be scraped."
      - alert: MerisSessionRemoved
        expr: meris:trouble{state="removed"} unless on (job) meris:hosts_in_outage
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The server no longer knows {{ $labels.session }} (4001). Pair it again."
      - alert: MerisSessionReplaced
        expr: meris:trouble{state="replaced"} unless on (job) meris:hosts_in_outage
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Another connection used the token of {{ $labels.session }} (4002)."
      - alert: MerisAgentOutdated
        expr: meris:trouble{state="outdated"} unless on (job) meris:hosts_in_outage
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The server refuses the agent of {{ $labels.session }} as too old (4003). Upgrade it."
      - alert: MerisStatusRateLow
        expr: meris:trouble{cause="few_statuses"} unless on (job) meris:hosts_in_outage
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.session }} sends under half of its statuses."
      - alert: MerisReconnectStorm
        expr: meris:trouble{cause="reconnects"} unless on (job) meris:hosts_in_outage
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.session }} has reconnected over 10 times in 15 minutes."
      - alert: MerisSessionUnpaired
        expr: meris_session_state{state="unpaired"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.session }} has no token. Give it a code."
      - alert: MerisTokenForeign
        expr: meris_session_state{state="foreign"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The token of {{ $labels.session }} was last used with other cards, as on a cloned disk."

  - name: meris-agent-cards
    rules:
      - alert: MerisGpuLost
        expr: meris_gpu_up == 0 unless meris_gpu_released == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} is gone or can't be read."
      - alert: MerisGpuXid
        # The count, not its increase: a series starts at 1, and ends when the agent restarts.
        # The excluded XIDs are faults of the program that ran, and leave the card healthy.
        expr: max_over_time(meris_gpu_xid_errors_total{xid!~"13|31|43|45|68|109"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} reported XID {{ $labels.xid }}."
      - alert: MerisGpuUncorrectedEcc
        expr: max_over_time(meris_gpu_ecc_errors_total{kind="uncorrected"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} has uncorrected memory errors."
      - alert: MerisGpuOverheating
        expr: >-
          meris_gpu_temperature_celsius >= 90
          or max without (reason) (meris_gpu_throttled{reason="thermal"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} is at 90 °C or more, or slows itself to cool down."
