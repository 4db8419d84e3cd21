---
- name: Work out where each agent can be scraped
  ansible.builtin.set_fact:
    __meris_agent_scrape: "{{ groups.meris_agents | meris_agent_scrape_plan(hostvars, inventory_hostname) }}"

- name: Copy the metrics token
  ansible.builtin.copy:
    src: "{{ __meris_agent_scrape.token_file }}"
    dest: "{{ __meris_agent_prometheus_dir }}/meris-agent.token"
    group: "{{ meris_agent_prometheus_group }}"
    mode: "0640"
  diff: false
  when: __meris_agent_scrape.token_file | length > 0

- name: Copy the certificate of the agents' CA
  ansible.builtin.copy:
    src: "{{ __meris_agent_scrape.ca_file }}"
    dest: "{{ __meris_agent_prometheus_dir }}/meris-agent.ca.pem"
    mode: "0644"
  when: __meris_agent_scrape.ca_file | length > 0

- name: Write the targets, which Prometheus rereads by itself
  ansible.builtin.copy:
    content: "{{ __meris_agent_scrape.targets | to_nice_json }}\n"
    dest: "{{ meris_agent_targets_file }}"
    mode: "0644"

- name: Write the scrape job, which Prometheus reads when it is reloaded
  ansible.builtin.template:
    src: scrape.yml.j2
    dest: "{{ __meris_agent_prometheus_dir }}/meris-agent.scrape.yml"
    mode: "0644"

- name: Name the agents that Prometheus can't reach
  ansible.builtin.debug:
    msg: "not scraped, since metrics.listen is off or on loopback: {{ __meris_agent_scrape.left_out | join(', ') }}"
  when: __meris_agent_scrape.left_out | length > 0
