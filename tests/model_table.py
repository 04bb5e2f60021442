"""model_table.py WIREGROVE CAPTURE...: prints the errors of which docs/models.md gives the worst, and fails if a model misses its limits.

Each player is fitted and judged alone. A cell holds the worst error among the capture's players and both directions."""

import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LIMITS = {"mean_percent": 3.0, "deviation_percent": 20.0, "size_distance": 0.05}


def trials(capture: str) -> Iterator[Any]:
    for number in itertools.count(1):
        command = [sys.argv[1], "model", "check", capture, "--player", f"Player {number}", "--format", "json"]
        result = subprocess.run(command, capture_output=True)
        if result.returncode != 0:
            return
        yield from json.loads(result.stdout).values()


print("| Capture | Mean | independent | Deviation | independent | Size distance | independent |")
print("|---|--:|--:|--:|--:|--:|--:|")
is_within = True
for path in sys.argv[2:]:
    tried = list(trials(path))
    cells = [Path(path).name.split(".")[0]]
    for key, limit in LIMITS.items():
        worst = [max((trial[kind][key] for trial in tried), key=abs) for kind in ["model", "independent"]]
        cells += [f"{error:.3f}" if key == "size_distance" else f"{round(error, 1) + 0:+.1f}%" for error in worst]
        is_within &= abs(worst[0]) <= limit
    print("|", " | ".join(cells), "|")
sys.exit(0 if is_within else "a model misses its limits")
