# promtool test rules rules.days.test.yml
# The cases that last for days, at one sample an hour.
rule_files: [rules.yml]
# Without this, promtool takes the groups in a random order.
group_eval_order: [meris-agent-sessions, meris-agent-hosts, meris-agent-fleet, meris-agent-gpus, meris-agent-totals]
evaluation_interval: 1h
tests:
  - name: a fleet that stops offering alerts after 3 days, until it offers again
    interval: 1h
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x170}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x170}
      - {series: 'meris_gpu_state{job="meris-agent", instance="a", gpu="g", state="offered"}', values: 1x9 0x89 1x70}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="g", reason="schedule"}', values: 0x170}
    promql_expr_test:
      - eval_time: 80h
        expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 84h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisNothingOffered", severity="warning"}'}
      - {eval_time: 100h, expr: *firing, exp_samples: []}

  - name: a fleet that lends only at weekends raises nothing
    interval: 1h
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x170}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x170}
      - {series: 'meris_gpu_state{job="meris-agent", instance="a", gpu="g", state="offered"}', values: 1x47 0x119 1x2}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="g", reason="schedule"}', values: 0x47 1x119 0x2}
    promql_expr_test:
      - {eval_time: 170h, expr: 'count_over_time(ALERTS[170h])', exp_samples: []}

  - name: the days of a dry run don't count
    interval: 1h
    input_series:
      - {series: 'up{job="meris-agent", instance="a"}', values: 1x170}
      - {series: 'meris_gpu_up{job="meris-agent", instance="a", gpu="g"}', values: 1x170}
      - {series: 'meris_gpu_state{job="meris-agent", instance="a", gpu="g", state="offered"}', values: 0x170}
      - {series: 'meris_gpu_withheld{job="meris-agent", instance="a", gpu="g", reason="schedule"}', values: 0x170}
      - {series: 'meris_session_state{job="meris-agent", instance="a", session="a", state="dry_run"}', values: 1x89 0x80}
    promql_expr_test:
      - {eval_time: 89h, expr: *firing, exp_samples: []}
      - {eval_time: 160h, expr: *firing, exp_samples: []}
      - eval_time: 164h
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="MerisNothingOffered", severity="warning"}'}
