"""A filter that works out where and how Prometheus can scrape each agent."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from ipaddress import ip_address
from typing import Any

from ansible.errors import AnsibleError  # type: ignore[import-untyped]

Variables = Mapping[str, Any]
DEFAULT_LISTEN = "127.0.0.1:9477"


def setting(variables: Variables, section: str, key: str) -> Any:
    """A host's setting, in any of the ways that an inventory can give it."""
    environment = variables.get("meris_agent_environment", {})
    config = variables.get("meris_agent_config", {})
    in_config = config.get(f"{section}.{key}", config.get(section, {}).get(key))
    return environment.get(f"MERIS_{section}__{key}".upper(), in_config)


def with_port(address: str, port: str) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def target(host: str, variables: Variables, prometheus: str) -> str | None:
    """The address at which the host `prometheus` reaches this host's port, if it does."""
    listen = setting(variables, "metrics", "listen")
    if listen is None:
        listen = DEFAULT_LISTEN
    # YAML reads an unquoted `off` as false.
    listen = str(listen).strip().lower()
    if listen in ("off", "false"):
        return None
    address, _, port = listen.rpartition(":")
    try:
        bound = ip_address(address.strip("[]"))
    except ValueError:
        raise AnsibleError(f"metrics.listen of {host} is {listen!r}; write an IP address and a port") from None
    if bound.is_unspecified:
        return with_port(variables.get("ansible_host", host), port)
    if bound.is_loopback and host != prometheus:
        return None
    return listen


def one_for_the_fleet(agents: list[Variables], name: str) -> str:
    """A scrape job has one token and one set of roots."""
    files: set[str] = {variables[name] for variables in agents if variables.get(name)}
    if len(files) > 1:
        raise AnsibleError(f"{name} must be the same for all hosts, and is {' or '.join(sorted(files))}")
    return files.pop() if files else ""


def scrape_plan(hosts: list[str], hostvars: Mapping[str, Variables], prometheus: str) -> dict[str, Any]:
    targets = []
    scraped = []
    left_out = []
    for host in sorted(hosts):
        variables = hostvars[host]
        address = target(host, variables, prometheus)
        if address is None:
            left_out.append(host)
            continue
        labels = {"instance": host}
        if variables.get("meris_agent_metrics_tls_cert") or setting(variables, "metrics", "tls_cert"):
            labels["__scheme__"] = "https"
        targets.append({"targets": [address], "labels": labels})
        scraped.append(variables)
    return {
        "targets": targets,
        "left_out": left_out,
        "token_file": one_for_the_fleet(scraped, "meris_agent_metrics_token_file"),
        "ca_file": one_for_the_fleet(scraped, "meris_agent_metrics_ca_file"),
    }


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"meris_agent_scrape_plan": scrape_plan}
