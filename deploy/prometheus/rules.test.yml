# promtool test rules rules.test.yml
# Each check lists every alert that fires, so it also shows that no other does.
rule_files: [rules.yml]
# Without this, promtool takes the groups in a random order.
group_eval_order: [meris-agent-sessions, meris-agent-hosts, meris-agent-fleet, meris-agent-gpus, meris-agent-totals]
tests:
  - name: a healthy, a released and a briefly restarted host raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x9 0 0 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="connected"}', values: 1x9 stale _ 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="removed"}', values: 0x9 stale _ 0x60}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0+12x9 stale _ 0+12x60}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="a", session="a", reason="closed"}', values: 0+1x9 stale _ 0x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x70}
      - {series: 'meris_gpu_temperature_celsius{job="meris-agent", instance="a", gpu="g"}', values: 89x70}
      - {series: 'meris_gpu_throttled{job="meris-agent", instance="a", gpu="g", reason="power_cap"}', values: 1x70}
      - {series: 'meris_gpu_ecc_errors_total{job="meris-agent", instance="a", gpu="g", kind="corrected"}', values: 0+1x70}
      - {series: 'meris_gpu_ecc_errors_total{job="meris-agent", instance="a", gpu="g", kind="uncorrected"}', values: 0x70}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="g", xid="31"}', values: 1x70}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="released"}', values: 1x70}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 7x70}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="h"}', values: 0x70}
      - {series: 'meris_gpu_released{job="meris-agent", instance="b", gpu="h"}', values: 1x70}
    promql_expr_test:
      - {eval_time: 70m, expr: 'count_over_time(ALERTS{alertstate="firing"}[70m])', exp_samples: []}

  - name: each stopped state has its own alert, with no close ever counted
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x5}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a-gpu0", state="removed"}', values: 1x5}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a-gpu1", state="replaced"}', values: 1x5}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a-gpu2", state="outdated"}', values: 1x5}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a-gpu0"}', values: 0x5}
    promql_expr_test:
      - eval_time: 2m
        expr: &firing count by (alertname, severity, instance, session, gpu) (ALERTS{alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="MerisSessionRemoved", severity="warning", instance="a", session="a-gpu0"}'}
          - {value: 1, labels: '{alertname="MerisSessionReplaced", severity="warning", instance="a", session="a-gpu1"}'}
          - {value: 1, labels: '{alertname="MerisAgentOutdated", severity="warning", instance="a", session="a-gpu2"}'}

  - name: a foreign token alerts soon, and an unpaired session once a rollout has had its time
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x31}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="foreign"}', values: 1x31}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="unpaired"}', values: 1x31}
    promql_expr_test:
      - eval_time: 29m
        expr: *firing
        exp_samples:
          - &foreign {value: 1, labels: '{alertname="MerisTokenForeign", severity="warning", instance="a", session="a"}'}
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - *foreign
          - {value: 1, labels: '{alertname="MerisSessionUnpaired", severity="warning", instance="b", session="b"}'}

  - name: a host that can't connect has a low status rate, and one that keeps dropping has a storm
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="backoff"}', values: 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0x20}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="a", session="a", reason="connect_failed"}', values: 0+2x20}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="b", session="b", reason="closed"}', values: 0+0.5x20}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="b", session="b", reason="timeout"}', values: 0+0.5x20}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisStatusRateLow", severity="warning", instance="a", session="a"}'}
          - {value: 1, labels: '{alertname="MerisReconnectStorm", severity="warning", instance="b", session="b"}'}

  - name: three of twelve hosts down are three warnings, and a fourth makes them one page
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 0x20}
      - {series: 'up{job="meris-agent", instance="b"}', values: 0x20}
      - {series: 'up{job="meris-agent", instance="c"}', values: 0x20}
      - {series: 'up{job="meris-agent", instance="d"}', values: 1x9 0x10}
      - {series: 'up{job="meris-agent", instance="e"}', values: 1x20}
      - {series: 'up{job="meris-agent", instance="f"}', values: 1x20}
      - {series: 'up{job="meris-agent", instance="g"}', values: 1x20}
      - {series: 'up{job="meris-agent", instance="h"}', values: 1x20}
      - {series: 'up{job="meris-agent", instance="i"}', values: 1x20}
      - {series: 'up{job="meris-agent", instance="j"}', values: 1x20}
      - {series: 'up{job="meris-agent", instance="k"}', values: 1x20}
      - {series: 'up{job="meris-agent", instance="l"}', values: 1x20}
      - {series: 'up{job="another", instance="m"}', values: 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="d", gpu="g"}', values: 1x9 stale}
      - {series: 'meris_gpu_up{job="meris-agent", instance="e", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="f", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="g", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="h", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="i", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="j", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="k", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="l", gpu="g"}', values: 1x20}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="a"}'}
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="b"}'}
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="c"}'}
    alert_rule_test:
      - {eval_time: 20m, alertname: MerisAgentDown, exp_alerts: []}
      - eval_time: 20m
        alertname: MerisFleetOutage
        exp_alerts:
          - exp_labels: {job: meris-agent, severity: critical}
            exp_annotations:
              summary: "4 GPU hosts are down or can't hold their sessions."
              runbook_url: docs/monitoring.md#merisfleetoutage

  - name: a server outage pages once, and no host alerts as it starts or ends
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="connected"}', values: 1x10 0x19 1x30}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="backoff"}', values: 0x10 1x19 0x30}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0+12x10 120x19 132+12x30}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="backoff"}', values: 1x60}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 0+12x11 132x19 144+12x29}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="connecting"}', values: 1x60}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="c", session="c"}', values: 0+12x11 132x20 144+12x28}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x60}
    promql_expr_test:
      - &paged
        eval_time: 29m
        expr: *firing
        exp_samples: [{value: 1, labels: '{alertname="MerisFleetOutage", severity="critical"}'}]
      - {eval_time: 31m, expr: *firing, exp_samples: []}
      - &only_the_fleet
        eval_time: 60m
        expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        exp_samples: [{value: 1, labels: '{alertname="MerisFleetOutage"}'}]
      - {eval_time: 60m, expr: *firing, exp_samples: []}

  - name: a page for dropped connections ends two minutes after the last drop, and no host alerts after it
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="connected"}', values: 1x60}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0+12x60}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="a", session="a", reason="closed"}', values: 0+3x29 87x30}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="connected"}', values: 1x60}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 0+12x60}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="b", session="b", reason="closed"}', values: 0+3x29 87x30}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="connected"}', values: 1x60}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="c", session="c"}', values: 0+12x60}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="c", session="c", reason="closed"}', values: 0+3x29 87x30}
    promql_expr_test:
      - *paged
      - {eval_time: 31m, expr: *firing, exp_samples: []}
      - *only_the_fleet

  - name: a server that rejects every token pages once, though the scrapes see it at different times
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="removed"}', values: 0x4 1x55}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="removed"}', values: 0x5 1x54}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="removed"}', values: 0x5 1x54}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x60}
    promql_expr_test: [*only_the_fleet]

  - name: losing every target pages
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1 1 stale}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: [{value: 1, labels: '{alertname="MerisNoAgents", severity="critical"}'}]

  - name: a GPU that is lost or hot alerts until it is back or cool
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x30}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="lost"}', values: 0x20 1x9}
      - {series: 'meris_gpu_released{job="meris-agent", instance="a", gpu="lost"}', values: 0x30}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="resting"}', values: 0x30}
      - {series: 'meris_gpu_resting{job="meris-agent", instance="a", gpu="resting"}', values: 1x30}
      - {series: 'meris_gpu_temperature_celsius{job="meris-agent", instance="a", gpu="hot"}', values: 90x20 70x9}
      - {series: 'meris_gpu_temperature_celsius{job="meris-agent", instance="a", gpu="slowed"}', values: 84x30}
      - {series: 'meris_gpu_throttled{job="meris-agent", instance="a", gpu="slowed", reason="thermal"}', values: 1x20 0x9}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuLost", severity="warning", instance="a", gpu="lost"}'}
          - {value: 1, labels: '{alertname="MerisGpuOverheating", severity="warning", instance="a", gpu="hot"}'}
          - {value: 1, labels: '{alertname="MerisGpuOverheating", severity="warning", instance="a", gpu="slowed"}'}
      - {eval_time: 21m, expr: *firing, exp_samples: []}

  - name: a dead GPU is one ticket, and the repair ends it though the counts of errors stay
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x90}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x4 0x14 1x70}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="g", reason="fault"}', values: 0x4 1x14 0x70}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="g", xid="79"}', values: _x5 1x85}
      - {series: 'meris_gpu_ecc_errors_total{job="meris-agent", instance="a", gpu="g", kind="uncorrected"}', values: 0x4 2x85}
    promql_expr_test:
      - eval_time: 19m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuWithheldForFault", severity="warning", instance="a", gpu="g"}'}
      - {eval_time: 20m, expr: *firing, exp_samples: []}
      - eval_time: 90m
        expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[90m]))
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuWithheldForFault"}'}

  - name: errors on a GPU that is still lent are one ticket, until a repair, a reboot or an hour without another
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x90}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="left"}', values: 1x90}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="left", xid="63"}', values: _x5 1x74 2x10}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="left", xid="94"}', values: _x5 1x85}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="reset"}', values: 1x19 0 1x69}
      - {series: 'meris_gpu_released{job="meris-agent", instance="a", gpu="reset"}', values: 0x19 1 0x69}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="reset", xid="63"}', values: _x5 1x85}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="rebooted"}', values: 1x90}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="rebooted", xid="63"}', values: _x5 1x14 stale}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="ecc"}', values: 1x90}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="ecc", xid="48"}', values: _x5 1x14 stale}
      - {series: 'meris_gpu_ecc_errors_total{job="meris-agent", instance="a", gpu="ecc", kind="uncorrected"}', values: 0x4 2x14 0x70}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuXid", severity="warning", instance="a", gpu="left"}'}
          - {value: 1, labels: '{alertname="MerisGpuXid", severity="warning", instance="a", gpu="reset"}'}
          - {value: 1, labels: '{alertname="MerisGpuXid", severity="warning", instance="a", gpu="rebooted"}'}
          - {value: 1, labels: '{alertname="MerisGpuUncorrectedEcc", severity="warning", instance="a", gpu="ecc"}'}
      - eval_time: 21m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuXid", severity="warning", instance="a", gpu="left"}'}
      - {eval_time: 65m, expr: *firing, exp_samples: []}
      - eval_time: 90m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuXid", severity="warning", instance="a", gpu="left"}'}

  - name: ending a maintenance is no outage
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="released"}', values: 1x29 0x30}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="connected"}', values: 0x29 1x30}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 7x29 8+12x30}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="released"}', values: 1x29 0x30}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="connected"}', values: 0x29 1x30}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 7x29 8+12x30}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="released"}', values: 1x29 0x30}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="connected"}', values: 0x29 1x30}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="c", session="c"}', values: 7x29 8+12x30}
    promql_expr_test:
      - &no_trouble
        eval_time: 60m
        expr: count_over_time(meris:trouble[1h]) or count_over_time(ALERTS[1h])
        exp_samples: []

  - name: drained hosts that reboot are no outage
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x9 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 0x9 stale}
      - {series: 'meris_gpu_released{job="meris-agent", instance="a", gpu="g"}', values: 1x9 stale}
      - {series: 'up{job="meris-agent", instance="b"}', values: 1x9 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 0x9 stale}
      - {series: 'meris_gpu_released{job="meris-agent", instance="b", gpu="g"}', values: 1x9 stale}
      - {series: 'up{job="meris-agent", instance="c"}', values: 1x9 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 0x9 stale}
      - {series: 'meris_gpu_released{job="meris-agent", instance="c", gpu="g"}', values: 1x9 stale}
    promql_expr_test:
      - eval_time: 25m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="MerisAgentDown"}', value: 3}]

  - name: a schedule that closes and opens on every host raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x60}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x60}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="g", reason="schedule"}', values: 0x9 1x29 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="withheld"}', values: 0x9 1x29 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="connected"}', values: 1x9 0x29 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0+12x9 108x29 109+12x20}
      - {series: 'meris_session_connected_seconds_total{job="meris-agent", instance="a", session="a"}', values: 0+60x9 540x29 541+60x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x60}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="b", gpu="g", reason="schedule"}', values: 0x9 1x29 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="withheld"}', values: 0x9 1x29 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="connected"}', values: 1x9 0x29 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 0+12x9 108x29 109+12x20}
      - {series: 'meris_session_connected_seconds_total{job="meris-agent", instance="b", session="b"}', values: 0+60x9 540x29 541+60x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x60}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="c", gpu="g", reason="schedule"}', values: 0x9 1x29 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="withheld"}', values: 0x9 1x29 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="connected"}', values: 1x9 0x29 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="c", session="c"}', values: 0+12x9 108x29 109+12x20}
      - {series: 'meris_session_connected_seconds_total{job="meris-agent", instance="c", session="c"}', values: 0+60x9 540x29 541+60x20}
    promql_expr_test:
      - *no_trouble

  - name: pauses between scrapes raise nothing, but failed connections between scrapes do
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="paused"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="paused", session="paused", state="connected"}', values: 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="paused", session="paused"}', values: 0+3x20}
      - {series: 'meris_session_connected_seconds_total{job="meris-agent", instance="paused", session="paused"}', values: 0+15x20}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="paused", session="paused", reason="connect_failed"}', values: 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="failing", session="failing", state="connected"}', values: 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="failing", session="failing"}', values: 0+3x20}
      - {series: 'meris_session_connected_seconds_total{job="meris-agent", instance="failing", session="failing"}', values: 0+15x20}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="failing", session="failing", reason="connect_failed"}', values: 0+2x20}
      - {series: 'meris_session_state{job="meris-agent", instance="silent", session="silent", state="connected"}', values: 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="silent", session="silent"}', values: 0x20}
      - {series: 'meris_session_connected_seconds_total{job="meris-agent", instance="silent", session="silent"}', values: 0+15x20}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="silent", session="silent", reason="connect_failed"}', values: 0x20}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisStatusRateLow", severity="warning", instance="failing", session="failing"}'}
          - {value: 1, labels: '{alertname="MerisStatusRateLow", severity="warning", instance="silent", session="silent"}'}

  - name: a session that can't connect when its window opens alerts, and its storm ends when it is withheld
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x30}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="withheld"}', values: 1x9 0x20}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="backoff"}', values: 0x9 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0x30}
      - {series: 'meris_session_connected_seconds_total{job="meris-agent", instance="a", session="a"}', values: 0x30}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="withheld"}', values: 0x18 1x11}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="b", session="b", reason="closed"}', values: 0+2x18 36x11}
    promql_expr_test:
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisReconnectStorm", severity="warning", instance="b", session="b"}'}
      - eval_time: 21m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisStatusRateLow", severity="warning", instance="a", session="a"}'}

  - name: nine hosts with no GPU don't hide that all three with one are down, however long that lasts
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x4 0x150}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x4 stale}
      - {series: 'up{job="meris-agent", instance="b"}', values: 1x4 0x150}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x4 stale}
      - {series: 'up{job="meris-agent", instance="c"}', values: 1x4 0x150}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x4 stale}
      - {series: 'up{job="meris-agent", instance="cpu1"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu2"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu3"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu4"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu5"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu6"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu7"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu8"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu9"}', values: 1x155}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisFleetOutage", severity="critical"}'}
      - eval_time: 150m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisFleetOutage", severity="critical"}'}

  - name: hosts with no GPU that go down are warnings, however long that lasts
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x155}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x155}
      - {series: 'up{job="meris-agent", instance="cpu1"}', values: 1x4 0x150}
      - {series: 'up{job="meris-agent", instance="cpu2"}', values: 1x4 0x150}
      - {series: 'up{job="meris-agent", instance="cpu3"}', values: 1x4 0x150}
    promql_expr_test:
      - eval_time: 150m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="cpu1"}'}
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="cpu2"}'}
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="cpu3"}'}

  - name: nine withheld hosts don't hide that the three that lend can't connect
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="backoff"}', values: 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="backoff"}', values: 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="backoff"}', values: 1x20}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="c", session="c"}', values: 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld1", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld1", session="withheld1", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld2", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld2", session="withheld2", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld3", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld3", session="withheld3", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld4", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld4", session="withheld4", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld5", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld5", session="withheld5", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld6", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld6", session="withheld6", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld7", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld7", session="withheld7", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld8", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld8", session="withheld8", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld9", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld9", session="withheld9", state="withheld"}', values: 1x20}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisFleetOutage", severity="critical"}'}

  - name: three hosts that are down while the other nine are withheld are no outage
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 0x20}
      - {series: 'up{job="meris-agent", instance="b"}', values: 0x20}
      - {series: 'up{job="meris-agent", instance="c"}', values: 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld1", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld1", session="withheld1", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld2", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld2", session="withheld2", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld3", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld3", session="withheld3", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld4", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld4", session="withheld4", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld5", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld5", session="withheld5", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld6", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld6", session="withheld6", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld7", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld7", session="withheld7", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld8", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld8", session="withheld8", state="withheld"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="withheld9", gpu="g"}', values: 1x20}
      - {series: 'meris_session_state{job="meris-agent", instance="withheld9", session="withheld9", state="withheld"}', values: 1x20}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="a"}'}
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="b"}'}
          - {value: 1, labels: '{alertname="MerisAgentDown", severity="warning", instance="c"}'}

  - name: a host that can read none of its GPUs alerts once, and one that leaves them out on purpose doesn't
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="no-driver"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="no-driver", gpu="g0", reason="unreadable"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="no-driver", gpu="g1", reason="unreadable"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="no-driver", gpu="g2", reason="integrated"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="no-load", gpu="g", reason="load_unsupported"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="reads-one", gpu="g1", reason="unreadable"}', values: 1x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="reads-one", gpu="g"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="on-purpose", gpu="g0", reason="excluded"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="on-purpose", gpu="g1", reason="not_included"}', values: 1x20}
      - {series: 'meris_gpu_passed_over{job="meris-agent", instance="on-purpose", gpu="g2", reason="display"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisNoReadableGpu", severity="warning", instance="no-driver"}'}
          - {value: 1, labels: '{alertname="MerisNoReadableGpu", severity="warning", instance="no-load"}'}

  - name: a replaced GPU's alert ends once the agent drops its series
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x30}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="old"}', values: 0x9 stale}
      - {series: 'meris_gpu_xid_errors_total{job="meris-agent", instance="a", gpu="old", xid="79"}', values: 1x9 stale}
      - {series: 'meris_gpu_ecc_errors_total{job="meris-agent", instance="a", gpu="old", kind="uncorrected"}', values: 1 stale}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="new"}', values: _x10 1x20}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuLost", severity="warning", instance="a", gpu="old"}'}
      - {eval_time: 10m, expr: *firing, exp_samples: []}

  - name: only a fault makes a withheld GPU alert, and not while it is released for repair
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="well", reason="paused"}', values: 1x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="well", reason="schedule"}', values: 1x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="well", reason="heat"}', values: 1x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="well", reason="battery"}', values: 1x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="well", reason="check"}', values: 1x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="well", reason="kubernetes"}', values: 1x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="well", reason="fault"}', values: 0x10}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="faulty", reason="fault"}', values: 1x10}
      - {series: 'meris_gpu_released{job="meris-agent", instance="a", gpu="faulty"}', values: 0x7 1x2}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuWithheldForFault", severity="warning", instance="a", gpu="faulty"}'}
      - {eval_time: 8m, expr: *firing, exp_samples: []}

  - name: a refused reload and a silent kubelet alert until they are fixed, and a kubelet restart doesn't
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x15}
      - {series: 'meris_config_last_reload_successful{job="meris-agent", instance="a"}', values: 1 0x9 1x4}
      - {series: 'meris_kubelet_up{job="meris-agent", instance="b"}', values: 1 0x9 1x4}
      - {series: 'meris_kubelet_up{job="meris-agent", instance="restarted"}', values: 1x7 0 0 0 1x4}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisReloadRefused", severity="warning", instance="a"}'}
          - {value: 1, labels: '{alertname="MerisKubeletSilent", severity="warning", instance="b"}'}
      - {eval_time: 11m, expr: *firing, exp_samples: []}

  - name: a check that can't start alerts until it can, and one that says no doesn't
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x15}
      - {series: 'meris_check_startable{job="meris-agent", instance="a"}', values: 1 0x9 1x4}
      - {series: 'meris_check_startable{job="meris-agent", instance="says-no"}', values: 1x15}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="says-no", gpu="g", reason="check"}', values: 1x15}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisCheckCannotStart", severity="warning", instance="a"}'}
      - {eval_time: 11m, expr: *firing, exp_samples: []}

  - name: a node that finds the pool empty has one alert, until a name is free
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x45}
      - {series: 'meris_token_pool_exhausted{job="meris-agent", instance="a"}', values: 1x40 0x4}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="unpaired"}', values: 1x40 0x4}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisTokenPoolExhausted", severity="warning", instance="a"}'}
      - {eval_time: 41m, expr: *firing, exp_samples: []}

  - name: a dry run raises nothing, and its hosts going down page nobody
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x39 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x39 stale}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="dry_run"}', values: 1x39 stale}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0x39 stale}
      - {series: 'up{job="meris-agent", instance="b"}', values: 1x39 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="b", gpu="g"}', values: 1x39 stale}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="dry_run"}', values: 1x39 stale}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 0x39 stale}
      - {series: 'up{job="meris-agent", instance="c"}', values: 1x39 0x20}
      - {series: 'meris_gpu_up{job="meris-agent", instance="c", gpu="g"}', values: 1x39 stale}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="dry_run"}', values: 1x39 stale}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="c", session="c"}', values: 0x39 stale}
      - {series: 'meris_token_pool_exhausted{job="meris-agent", instance="a"}', values: 1x39 stale}
    promql_expr_test:
      - {eval_time: 39m, expr: 'count_over_time(ALERTS[39m])', exp_samples: []}
      - eval_time: 60m
        expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[60m]))
        exp_samples:
          - {value: 3, labels: '{alertname="MerisAgentDown"}'}

  - name: the recorded hours and energy add up
    interval: 1m
    input_series:
      - {series: 'meris_gpu_time_seconds_total{job="meris-agent", instance="a", gpu="g0", state="offered"}', values: 0+60x70}
      - {series: 'meris_gpu_time_seconds_total{job="meris-agent", instance="a", gpu="g0", state="busy"}', values: 0x70}
      - {series: 'meris_gpu_time_seconds_total{job="meris-agent", instance="a", gpu="g1", state="offered"}', values: 0+15x70}
      - {series: 'meris_gpu_time_seconds_total{job="meris-agent", instance="a", gpu="g1", state="busy"}', values: 0+45x70}
      - {series: 'meris_gpu_time_seconds_total{job="meris-agent", instance="b", gpu="g0", state="offered"}', values: 0+60x70}
      - {series: 'meris_gpu_time_seconds_total{job="meris-agent", instance="b", gpu="g0", state="busy"}', values: 0x70}
      - {series: 'meris_gpu_energy_joules_total{job="meris-agent", instance="a", gpu="g0"}', values: 0+18000x70}
      - {series: 'meris_gpu_energy_joules_total{job="meris-agent", instance="b", gpu="g0"}', values: 0+12000x70}
    # promtool ignores a group's interval, so the subqueries take one sample every 5 minutes, as Prometheus records them.
    promql_expr_test:
      - eval_time: 69m
        expr: round(60 * sum_over_time(meris:fleet_gpu_hours:increase5m[1h:5m]))
        exp_samples:
          - {value: 135, labels: '{job="meris-agent", state="offered"}'}
          - {value: 45, labels: '{job="meris-agent", state="busy"}'}
      - eval_time: 69m
        expr: round(60 * sum_over_time(meris:host_gpu_hours:increase5m{instance="b"}[1h:5m]))
        exp_samples: [{value: 60, labels: '{job="meris-agent", instance="b", state="offered"}'}]
      - eval_time: 69m
        expr: round(1000 * sum_over_time(meris:fleet_gpu_kilowatt_hours:increase5m[1h:5m]))
        exp_samples: [{value: 500, labels: '{job="meris-agent"}'}]
