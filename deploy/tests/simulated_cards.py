"""A plugin with four idle simulated GPUs, whose device files are /dev/nvidia0 to /dev/nvidia3.

GPU N reports XID 79 while a file xid-N lies beside this one.
"""

import json
import sys
from pathlib import Path
from typing import Any

CARDS = ["0", "1", "2", "3"]


def answer_for(op: str, card: str) -> dict[str, Any]:
    if op == "read":
        xids = [79] if Path(__file__).with_name(f"xid-{card}").exists() else []
        return {"reading": {"compute_percent": 0, "memory_used_bytes": 0, "xids": xids}}
    description = {
        "name": f"Simulated GPU {card}",
        "vendor": "nvidia",
        "uuid": f"GPU-simulated-{card}",
        "pci": f"0000:1{card}:00.0",
        "memory_total_bytes": 8 << 30,
        "device_files": [f"/dev/nvidia{card}"],
    }
    return {"description": description}


for line in sys.stdin:
    request = json.loads(line)
    if request["op"] == "list":
        print(json.dumps({"v": 1, "cards": CARDS}), flush=True)
        continue
    for card in request["cards"]:
        print(json.dumps({"v": 1, "card": card, **answer_for(request["op"], card)}), flush=True)
