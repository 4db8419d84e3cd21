#!/usr/bin/env python3
"""A meris-agent plugin for cards that put load and memory in sysfs. SYSFS_ROOT names the tree."""

import json
import os
import sys
from pathlib import Path

DRM = Path(os.environ.get("SYSFS_ROOT", "/sys"), "class/drm")
VENDORS = {0x1002: "amd", 0x10DE: "nvidia", 0x8086: "intel"}


def number(card: str, file: str) -> int:
    return int((DRM / card / "device" / file).read_text(), 0)


def answer(op: str, card: str) -> dict[str, object]:
    if op == "list":
        return {"cards": sorted(file.parts[-3] for file in DRM.glob("card*/device/gpu_busy_percent"))}
    if op == "describe":
        pci = (DRM / card / "device").resolve().name
        vendor = VENDORS.get(number(card, "vendor"), "unknown")
        size = number(card, "mem_info_vram_total")
        return {"description": {"name": f"GPU at {pci}", "vendor": vendor, "pci": pci, "memory_total_bytes": size}}
    load = number(card, "gpu_busy_percent")
    used = number(card, "mem_info_vram_used")
    return {"reading": {"compute_percent": load, "memory_used_bytes": used}}


for line in sys.stdin:
    request = json.loads(line)
    # "list" names no cards, and gets one answer.
    for key in request.get("cards", [None]):
        try:
            body = answer(request["op"], key)
        except (OSError, ValueError) as error:
            body = {"error": {"kind": "failed", "message": f"cannot read {key}: {error}"}}
        print(json.dumps({"v": 1, "card": key, **body}), flush=True)
