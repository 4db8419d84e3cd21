# Scrapes the hosts in meris-agent.targets.json, which the Ansible playbook writes. Merge this into prometheus.yml.
rule_files: [rules.yml]
scrape_configs:
  - job_name: meris-agent
    file_sd_configs:
      - files: [meris-agent.targets.json]
