"""Sums `meris-agent history --json` on the host, so that a fleet's spans never have to fit in the control node."""

import json
from collections import Counter

from ansible.module_utils.basic import AnsibleModule  # type: ignore[import-untyped]

DOCUMENTATION = """
module: meris_agent_history
short_description: One host's seconds and joules by state, and its arrivals
description: It sums them over the host's GPUs.
options:
  since:
    description: As in `meris-agent history --since`.
    type: str
    required: true
  until:
    description: As in `meris-agent history --until`.
    type: str
"""


def main() -> None:
    options = {"since": {"type": "str", "required": True}, "until": {"type": "str"}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    times = [f"--{name}={module.params[name]}" for name in options if module.params[name]]
    code, output, errors = module.run_command(["meris-agent", "history", "--json", *times], expand_user_and_vars=False)
    if code != 0:
        module.fail_json(msg=errors)

    gpus = json.loads(output)["gpus"]
    seconds: Counter[str] = Counter()
    joules: Counter[str] = Counter()
    for gpu in gpus:
        seconds.update(gpu["seconds_by_state"])
        joules.update(gpu["joules_by_state"])
    # Such as that a part of the record is damaged.
    for warning in errors.splitlines():
        module.warn(warning)
    arrivals = sum(gpu["arrivals"] for gpu in gpus)
    module.exit_json(gpus=len(gpus), seconds_by_state=dict(seconds), joules_by_state=dict(joules), arrivals=arrivals)


if __name__ == "__main__":
    main()
