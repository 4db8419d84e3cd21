# Alerts and recording rules for meris-agent. Only MerisFleetOutage and MerisNoAgents are critical.
# Each runbook_url is a path in the repository. The manual's monitoring page shows how to point it at your copy.
groups:
  - name: meris-agent-sessions
    rules:
      # 1 for a host that has a GPU to lend, else 0, as when it is drained or in a dry run.
      # A host that is down keeps its last value, or gets 1 if it has none.
      - record: meris:host_has_gpu
        expr: >-
          group by (job, instance) (meris_gpu_up unless meris_gpu_released == 1
          unless on (job, instance) meris_session_state{state="dry_run"} == 1)
          or 0 * group by (job, instance) (up{job="meris-agent"} == 1)
          or max by (job, instance) (last_over_time(meris:host_has_gpu[1h]) and on (job, instance) up)
          or group by (job, instance) (up{job="meris-agent"})

      # The problems that a server or network outage causes on many hosts at once. Each cause has an alert below.
      - record: meris:trouble
        expr: up{job="meris-agent"} == 0
        labels: {cause: down}
      - record: meris:trouble
        expr: meris_session_state{state=~"removed|replaced|outdated"} == 1
        labels: {cause: stopped}
      - record: meris:trouble
        # A connected session sends 0.2 statuses a second. Time without a GPU to offer must not count against it,
        # so two kinds of session are left out:
        # - one that a scrape in the window saw released, withheld, or otherwise not trying to connect;
        # - one that was withheld between scrapes: it lost no connection, and sent its statuses while connected.
        expr: >-
          rate(meris_status_sent_total[5m]) < 0.1
          and ignoring (state) meris_session_state{state=~"connecting|connected|backoff"} == 1
          unless ignoring (state) max_over_time(meris_session_state{state!~"connecting|connected|backoff"}[5m]) == 1
          unless (rate(meris_status_sent_total[5m]) > 0.1 * rate(meris_session_connected_seconds_total[5m])
          unless ignoring (reason) increase(meris_reconnects_total[5m]) > 0)
        labels: {cause: few_statuses}
      - record: meris:trouble
        # A host that can't connect at all sends few statuses, and needs no second alert.
        # A storm is over after 5 minutes with no drop.
        expr: >-
          sum without (reason) (increase(meris_reconnects_total{reason!="connect_failed"}[15m])) > 10
          and sum without (reason) (increase(meris_reconnects_total{reason!="connect_failed"}[5m])) > 0
          unless ignoring (state) meris_session_state{state=~"released|withheld|dry_run"} == 1
        labels: {cause: reconnects}

      # The windows above remember a problem for minutes, and a page must end with its cause. So a session is back once
      # it has sent 9 of its 12 statuses in the last minute, and has not dropped in the last two.
      - record: meris:session_is_back
        expr: >-
          meris_status_sent_total - meris_status_sent_total offset 1m >= 9
          unless ignoring (reason) meris_reconnects_total{reason!="connect_failed"} > meris_reconnects_total offset 2m
      - record: meris:trouble_now
        expr: >-
          meris:trouble{cause=~"down|stopped"}
          or (meris:trouble unless on (job, instance, session) meris:session_is_back)

      # An outage is at least three hosts in trouble, and either over a quarter of the hosts that have a GPU,
      # or over half of those that are trying to lend. The second test matters while most hosts are withheld.
      - record: meris:hosts_in_outage
        expr: >-
          count by (job) (meris:host_has_gpu == 1 and on (job, instance) meris:trouble_now) >= 3
          > sum by (job) (meris:host_has_gpu) / 4
          or
          count by (job) (group by (job, instance) (meris:trouble_now{cause=~"few_statuses|reconnects"})) >= 3
          > count by (job) (group by (job, instance) (meris_session_state{state=~"connecting|connected|backoff"} == 1)) / 2

      - alert: MerisFleetOutage
        expr: meris:hosts_in_outage
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} GPU hosts are down or can't hold their sessions."
          runbook_url: docs/monitoring.md#merisfleetoutage
      - alert: MerisNoAgents
        expr: absent(up{job="meris-agent"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job meris-agent.
          runbook_url: docs/monitoring.md#merisnoagents

      - alert: MerisAgentDown
        expr: meris:trouble{cause="down"} unless on (job) meris:hosts_in_outage
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} can't be scraped."
          runbook_url: docs/monitoring.md#merisagentdown
      - alert: MerisSessionRemoved
        expr: meris:trouble{state="removed"} unless on (job) meris:hosts_in_outage
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The server no longer knows {{ $labels.session }} (4001). Pair it again."
          runbook_url: docs/monitoring.md#merissessionremoved
      - alert: MerisSessionReplaced
        expr: meris:trouble{state="replaced"} unless on (job) meris:hosts_in_outage
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Another connection used the token of {{ $labels.session }} (4002)."
          runbook_url: docs/monitoring.md#merissessionreplaced
      - alert: MerisAgentOutdated
        expr: meris:trouble{state="outdated"} unless on (job) meris:hosts_in_outage
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The server refuses the agent of {{ $labels.session }} as too old (4003). Upgrade it."
          runbook_url: docs/monitoring.md#merisagentoutdated
      - alert: MerisStatusRateLow
        expr: meris:trouble{cause="few_statuses"} unless on (job) meris:hosts_in_outage
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.session }} sends under half of its statuses."
          runbook_url: docs/monitoring.md#merisstatusratelow
      - alert: MerisReconnectStorm
        expr: meris:trouble{cause="reconnects"} unless on (job) meris:hosts_in_outage
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.session }} has reconnected over 10 times in 15 minutes."
          runbook_url: docs/monitoring.md#merisreconnectstorm
      - alert: MerisSessionUnpaired
        expr: meris_session_state{state="unpaired"} == 1 unless on (job, instance) meris_token_pool_exhausted == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.session }} has no token. Give it a code."
          runbook_url: docs/monitoring.md#merissessionunpaired
      - alert: MerisTokenForeign
        expr: meris_session_state{state="foreign"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The token of {{ $labels.session }} was last used with other GPUs, as on a cloned disk."
          runbook_url: docs/monitoring.md#meristokenforeign

  - name: meris-agent-hosts
    rules:
      - alert: MerisNoReadableGpu
        # A host that has ever lent a GPU has meris_gpu_up, and MerisGpuLost covers it.
        expr: >-
          count by (job, instance) (meris_gpu_passed_over{reason=~"unreadable|load_unsupported"} == 1)
          unless on (job, instance) meris_gpu_up
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} sees {{ $value }} GPU(s) and can read none, so it lends nothing."
          runbook_url: docs/monitoring.md#merisnoreadablegpu
      - alert: MerisReloadRefused
        expr: meris_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} refused its new configuration, and still runs with the old one."
          runbook_url: docs/monitoring.md#merisreloadrefused
      - alert: MerisKubeletSilent
        expr: meris_kubelet_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} gets no pod list from the kubelet, so it withholds every GPU."
          runbook_url: docs/monitoring.md#meriskubeletsilent
      - alert: MerisCheckCannotStart
        expr: meris_check_startable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} can't start the program in lend.check, so it withholds every GPU."
          runbook_url: docs/monitoring.md#merischeckcannotstart
      - alert: MerisTokenPoolExhausted
        # The Lease of a deleted Node is freed within minutes, so a pool that is being upgraded may be full for a while.
        expr: meris_token_pool_exhausted == 1 unless on (job, instance) meris_session_state{state="dry_run"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Every name in the pool of tokens is taken, so {{ $labels.instance }} lends nothing."
          runbook_url: docs/monitoring.md#meristokenpoolexhausted

  - name: meris-agent-fleet
    rules:
      # Neither has a value while every host is drained, down or in a dry run.
      - record: meris:fleet_gpus_offered
        expr: sum by (job) (meris_gpu_state{state="offered"} and on (job, instance) meris:host_has_gpu == 1)
      - record: meris:fleet_gpus_in_schedule
        expr: count by (job) (meris_gpu_withheld{reason="schedule"} == 0 and on (job, instance) meris:host_has_gpu == 1)
      - alert: MerisNothingOffered
        # The fleet must be meant to lend now, and have been 3 days ago. Its schedule must have opened since then, or a
        # fleet that lends at weekends would alert on each Thursday.
        expr: >-
          max_over_time(meris:fleet_gpus_offered[3d]) == 0
          and meris:fleet_gpus_offered
          and last_over_time(meris:fleet_gpus_offered[1d] offset 3d)
          and last_over_time(meris:fleet_gpus_in_schedule[3d])
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No GPU of the fleet has been offered for 3 days.
          runbook_url: docs/monitoring.md#merisnothingoffered

  # A GPU that dies is lost, has a fault and reports errors, all at once. That is one ticket: of the first four alerts,
  # each is silent while one above it applies.
  - name: meris-agent-gpus
    rules:
      - alert: MerisGpuWithheldForFault
        expr: meris_gpu_withheld{reason="fault"} == 1 unless ignoring (reason) meris_gpu_released == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} has a fault, and isn't lent until it is repaired."
          runbook_url: docs/monitoring.md#merisgpuwithheldforfault
      - alert: MerisGpuLost
        expr: >-
          meris_gpu_up == 0
          unless meris_gpu_released == 1
          unless meris_gpu_resting == 1
          unless ignoring (reason) meris_gpu_withheld{reason="fault"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} is gone or can't be read."
          runbook_url: docs/monitoring.md#merisgpulost

      # No repair takes a count of errors back, so only the errors of the last hour are news. increase() won't do, since
      # a series may start at 1. Errors are no news on a GPU that was in repair, or had a ticket for a fault, in that hour.
      - record: meris:gpu_errors_are_news
        expr: >-
          meris_gpu_up == 1
          unless max_over_time(meris_gpu_released[1h]) == 1
          unless ignoring (reason) max_over_time(meris_gpu_withheld{reason="fault"}[1h]) == 1
      - record: meris:gpu_new_uncorrected_errors
        expr: >-
          meris_gpu_ecc_errors_total{kind="uncorrected"} > 0
          unless meris_gpu_ecc_errors_total == last_over_time(meris_gpu_ecc_errors_total[15m] offset 1h)
      - alert: MerisGpuUncorrectedEcc
        expr: meris:gpu_new_uncorrected_errors and on (job, instance, gpu) meris:gpu_errors_are_news
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} has uncorrected memory errors."
          runbook_url: docs/monitoring.md#merisgpuuncorrectedecc
      - alert: MerisGpuXid
        # The excluded XIDs are faults of the program that ran, and leave the GPU healthy.
        # Several XIDs on one GPU are one alert.
        expr: >-
          count without (xid) (
          meris_gpu_xid_errors_total{xid!~"13|31|43|45|68|109"} > 0
          unless meris_gpu_xid_errors_total == last_over_time(meris_gpu_xid_errors_total[15m] offset 1h))
          and on (job, instance, gpu) meris:gpu_errors_are_news
          unless on (job, instance, gpu) meris:gpu_new_uncorrected_errors
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} reported an XID error."
          runbook_url: docs/monitoring.md#merisgpuxid
      - alert: MerisGpuOverheating
        expr: >-
          meris_gpu_temperature_celsius >= 90
          or max without (reason) (meris_gpu_throttled{reason="thermal"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gpu }} on {{ $labels.instance }} is at 90 °C or more, or slows itself to cool down."
          runbook_url: docs/monitoring.md#merisgpuoverheating

  # Each sample is the amount for the 5 minutes before it, so sum_over_time() gives the total for any range.
  # The interval and the ranges must stay equal.
  - name: meris-agent-totals
    interval: 5m
    rules:
      # A host spends no time in most states. Leaving out the zeros makes long queries cheaper.
      - record: meris:host_gpu_hours:increase5m
        expr: sum by (job, instance, state) (increase(meris_gpu_time_seconds_total[5m])) / 3600 > 0
      - record: meris:fleet_gpu_hours:increase5m
        expr: sum by (job, state) (meris:host_gpu_hours:increase5m)
      - record: meris:host_gpu_kilowatt_hours:increase5m
        expr: sum by (job, instance) (increase(meris_gpu_energy_joules_total[5m])) / 3600000
      - record: meris:fleet_gpu_kilowatt_hours:increase5m
        expr: sum by (job) (meris:host_gpu_kilowatt_hours:increase5m)
