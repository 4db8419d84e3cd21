"""A plugin with one simulated card that has the faults that a sysfs tree can't show."""

import json
import sys

CARD = {"name": "Simulated faulty GPU", "vendor": "nvidia", "pci": "0000:04:00.0", "memory_total_bytes": 8 << 30}
ANSWERS = {
    "describe": {"description": CARD},
    "read": {"reading": {"compute_percent": 90, "throttled": ["thermal"], "ecc_uncorrected": 2, "xids": [48]}},
}

for line in sys.stdin:
    op = json.loads(line)["op"]
    answer = {"cards": ["faulty"]} if op == "list" else {"card": "faulty", **ANSWERS[op]}
    print(json.dumps({"v": 1, **answer}), flush=True)
