# promtool test rules rules.test.yml
# Each check lists every alert that fires, so it also shows that no other does.
rule_files: [rules.yml]
tests:
  - name: a healthy, a released and a briefly restarted host raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x9 0 0 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="connected"}', values: 1x9 stale _ 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="removed"}', values: 0x9 stale _ 0x60}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="a", session="a"}', values: 0+12x9 stale _ 0+12x60}
      - {series: 'meris_reconnects_total{job="meris-agent", instance="a", session="a", reason="closed"}', values: 0+1x9 stale _ 0x60}
      - {series: 'meris_gpu_temperature_celsius{instance="a", gpu="g"}', values: 89x70}
      - {series: 'meris_gpu_throttled{instance="a", gpu="g", reason="power_cap"}', values: 1x70}
      - {series: 'meris_gpu_ecc_errors_total{instance="a", gpu="g", kind="corrected"}', values: 0+1x70}
      - {series: 'meris_gpu_ecc_errors_total{instance="a", gpu="g", kind="uncorrected"}', values: 0x70}
      - {series: 'meris_gpu_xid_errors_total{instance="a", gpu="g", xid="31"}', values: 1x70}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="released"}', values: 1x70}
      - {series: 'meris_status_sent_total{job="meris-agent", instance="b", session="b"}', values: 7x70}
      - {series: 'meris_gpu_up{instance="b", gpu="h"}', values: 0x70}
      - {series: 'meris_gpu_released{instance="b", gpu="h"}', values: 1x70}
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
            exp_annotations: {summary: "4 hosts, over a quarter of the fleet, are down or can't hold their sessions."}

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
    promql_expr_test:
      - &only_the_fleet
        eval_time: 60m
        expr: count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        exp_samples: [{value: 1, labels: '{alertname="MerisFleetOutage"}'}]
      - {eval_time: 60m, expr: *firing, exp_samples: []}

  - name: a server that rejects every token pages once, though the scrapes see it at different times
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x60}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="removed"}', values: 0x4 1x55}
      - {series: 'meris_session_state{job="meris-agent", instance="b", session="b", state="removed"}', values: 0x5 1x54}
      - {series: 'meris_session_state{job="meris-agent", instance="c", session="c", state="removed"}', values: 0x5 1x54}
    promql_expr_test: [*only_the_fleet]

  - name: losing every target pages
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1 1 stale}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: [{value: 1, labels: '{alertname="MerisNoAgents", severity="critical"}'}]

  - name: card faults alert, and a first XID or an ECC error outlasts a restart
    interval: 1m
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x30}
      - {series: 'meris_gpu_up{instance="a", gpu="lost"}', values: 0x30}
      - {series: 'meris_gpu_released{instance="a", gpu="lost"}', values: 0x30}
      - {series: 'meris_gpu_xid_errors_total{instance="a", gpu="xid", xid="79"}', values: _ _ 1 stale}
      - {series: 'meris_gpu_ecc_errors_total{instance="a", gpu="ecc", kind="uncorrected"}', values: 2 2 0x28}
      - {series: 'meris_gpu_temperature_celsius{instance="a", gpu="hot"}', values: 90x30}
      - {series: 'meris_gpu_throttled{instance="a", gpu="hot", reason="thermal"}', values: 1x30}
      - {series: 'meris_gpu_temperature_celsius{instance="a", gpu="slowed"}', values: 84x30}
      - {series: 'meris_gpu_throttled{instance="a", gpu="slowed", reason="thermal"}', values: 1x30}
      - {series: 'meris_gpu_temperature_celsius{instance="a", gpu="unthrottled"}', values: 95x30}
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisGpuLost", severity="warning", instance="a", gpu="lost"}'}
          - {value: 1, labels: '{alertname="MerisGpuXid", severity="warning", instance="a", gpu="xid"}'}
          - {value: 1, labels: '{alertname="MerisGpuUncorrectedEcc", severity="warning", instance="a", gpu="ecc"}'}
          - {value: 1, labels: '{alertname="MerisGpuOverheating", severity="warning", instance="a", gpu="hot"}'}
          - {value: 1, labels: '{alertname="MerisGpuOverheating", severity="warning", instance="a", gpu="slowed"}'}
          - {value: 1, labels: '{alertname="MerisGpuOverheating", severity="warning", instance="a", gpu="unthrottled"}'}
