"""A plugin with one simulated card that has every reading, and the faults that a sysfs tree can't show."""

import json
import sys

CARD = {"name": "Simulated faulty GPU", "vendor": "nvidia", "pci": "0000:04:00.0", "memory_total_bytes": 8 << 30}
READING = {
    "compute_percent": 90,
    "throttled": ["thermal"],
    "ecc_uncorrected": 2,
    "xids": [48],
    "needs_reset": "a row remapping is pending",
    "remapped_rows_corrected": 0,
    "remapped_rows_uncorrected": 1,
    "core_clock_mhz": 1400,
    "memory_temperature_celsius": 80,
    "fan_percent": 95,
    "energy_joules": 1000,
    "pcie_width": 8,
    "pcie_max_width": 16,
    "pcie_replays": 3,
    "pcie_rx_bytes": 1000,
    "pcie_tx_bytes": 1000,
    "nvlink_rx_bytes": 1000,
    "nvlink_tx_bytes": 1000,
}
ANSWERS = {"describe": {"description": CARD}, "read": {"reading": READING}}

for line in sys.stdin:
    op = json.loads(line)["op"]
    answer = {"cards": ["faulty"]} if op == "list" else {"card": "faulty", **ANSWERS[op]}
    print(json.dumps({"v": 1, **answer}), flush=True)
