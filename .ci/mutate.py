"""mutate.py WIREGROVE ROUNDS PCAP...: damages the payloads of each capture, and fails on a panic, a hang or a lost byte.

Most packets stay sound, so that a link is still recognised and the damage reaches its decoder.
A debug build also catches arithmetic that overflows."""

import json
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

FILE_HEADER, RECORD_HEADER = 24, 16
# Ethernet, IPv4 and UDP.
PAYLOAD_START = 42
# Lengths and flags sit near the front of a payload.
FRONT = 24
MOST_PACKETS = 3000
PANIC = b"panicked"


def damaged(capture: bytes, chance: random.Random) -> bytes:
    data, at = bytearray(capture), FILE_HEADER
    share = chance.choice([0.02, 0.05, 0.3])
    for number in range(MOST_PACKETS):
        if at + RECORD_HEADER > len(data):
            break
        (length,) = struct.unpack_from("<I", data, at + 8)
        start, at = at + RECORD_HEADER + PAYLOAD_START, at + RECORD_HEADER + length
        if start < at and chance.random() < (share if number > 300 else 0.02):
            for _ in range(chance.randint(1, 4)):
                end = min(at, start + FRONT) if chance.random() < 0.6 else at
                data[chance.randrange(start, end)] = chance.choice([0, 0x7F, 0x80, 0xFF, chance.randrange(256)])
    return bytes(data[:at])


def fault(wiregrove: str, file: Path) -> str | None:
    run = subprocess.run([wiregrove, "report", file, "--format", "json"], capture_output=True, timeout=60)
    if PANIC in run.stderr or not run.stdout:
        return run.stderr.decode(errors="replace")
    for link in json.loads(run.stdout)["links"]:
        rows = link.get("message_types", [])
        if rows and abs(sum(row["bytes"] for row in rows) - link["ip_bytes"]) > len(rows):
            return f"the messages of a {link['protocol']} link do not add up to its bytes"
    return None


def main(wiregrove: str, rounds: str, *captures: str) -> int:
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "damaged.pcap"
        for capture in map(Path, captures):
            for seed in range(int(rounds)):
                file.write_bytes(damaged(capture.read_bytes(), random.Random(seed)))
                if found := fault(wiregrove, file):
                    print(f"{capture.name}, seed {seed}: {found}")
                    failures += 1
    print(f"{len(captures) * int(rounds)} damaged captures, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
