---
galaxy_info:
  role_name: meris_agent
  namespace: meris_agent
  author: The meris-agent contributors
  description: Installs, pairs, drains and removes the Meris GPU agent
  license: MIT
  min_ansible_version: "2.14"
  platforms:
    - name: Debian
    - name: Ubuntu
    - name: EL
dependencies: []
