"""A plugin with one simulated card that has the faults that a sysfs tree can't show."""

import json
import sys

ANSWERS = {
    "describe": {"description": {"name": "Simulated faulty GPU", "vendor": "nvidia", "memory_total_bytes": 8 << 30}},
    "read": {"reading": {"compute_percent": 90, "throttled": ["thermal"], "ecc_uncorrected": 2, "xids": [48]}},
}

for line in sys.stdin:
    op = json.loads(line)["op"]
    answer = {"cards": ["faulty"]} if op == "list" else {"card": "faulty", **ANSWERS[op]}
    print(json.dumps({"v": 1, **answer}), flush=True)
