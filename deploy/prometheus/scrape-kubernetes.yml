# Scrapes the chart's pods, for a Prometheus in the cluster that no operator manages. Merge this into prometheus.yml.
rule_files: [rules.yml]
scrape_configs:
  - job_name: meris-agent
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/name=meris-agent}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
      # A node's series go on unbroken when its pod is replaced.
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: instance}
