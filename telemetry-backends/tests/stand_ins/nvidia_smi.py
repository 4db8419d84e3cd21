#!/usr/bin/env python3
"""A scripted nvidia-smi, for tests. Its cards are simulated.

Run it through a symlink. It appends its process id and arguments to the link's path plus ".log", and reads the path
plus ".script" for each round of rows, at twenty times the pace asked for. That file is a JSON list of steps:

    {"field": "value", ...}   a card's row; asking for a field that it lacks is an error
    "text"                    a line of the tool's own
    NUMBER                    exit with this code
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--query-gpu", required=True)
parser.add_argument("--format", required=True, choices=["csv,noheader,nounits"])
parser.add_argument("-i")
parser.add_argument("-lms", type=int)
options = parser.parse_args()
fields: list[str] = options.query_gpu.split(",")
with open(f"{sys.argv[0]}.log", "a") as log:
    print(os.getpid(), *sys.argv[3:], file=log)

while True:
    for step in json.loads(Path(f"{sys.argv[0]}.script").read_text()):
        if isinstance(step, int):
            sys.exit(step)
        elif isinstance(step, str):
            print(step, flush=True)
        elif invalid := [field for field in fields if field not in step]:
            print(f'Field "{invalid[0]}" is not a valid field to query.\n')
            sys.exit(2)
        elif not options.i or step["pci.bus_id"][4:].lower() in options.i.split(","):
            print(", ".join(step[field] for field in fields), flush=True)
    if not options.lms:
        break
    time.sleep(options.lms / 20_000)
