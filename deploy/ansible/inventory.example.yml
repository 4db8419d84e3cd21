---
# Each host's name here is its name in the sheet of codes and in the Meris dashboard.
meris_agents:
  vars:
    meris_agent_config:
      mode: per-host
      metrics:
        # Open to other machines, so that Prometheus can scrape it.
        listen: "[::]:9477"
  hosts:
    rig-[01:08]:
    rig-09:
      ansible_host: 192.0.2.9

# Optional: these hosts get the list of agents to scrape.
meris_prometheus:
  hosts:
    prometheus-01:
