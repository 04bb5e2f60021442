"""checks.py WIREGROVE: the docs' commands, and filters and generated files against tshark.
checks.py WIREGROVE SHARED: what is known of the captures in that folder, and that padding them changes no answer."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
WIREGROVE = Path(sys.argv[1]).resolve()
FILTERS = [
    "ip.addr == 192.168.77.12",
    "ip.addr != 192.168.77.12",
    "ip.src == 192.168.77.12/31 or not udp.port == 27960 and ip",
    "udp.port != 5004",
    "udp.dstport in {5004, 5006..5009} && udp.length > 70",
    "tcp.srcport == 8080 and frame.len >= 1514",
    "ip and frame.number < 900 and frame.time_relative > 2.5",
    'udp contains "challenge" || tcp contains "Missile"',
    "ip && frame contains 00:00:1f",
]
failures: list[str] = []


def check(holds: bool, what: str) -> None:
    print("ok  " if holds else "FAIL", what)
    failures.extend([] if holds else [what])


def report(*arguments: str | Path) -> Any:
    return json.loads(subprocess.run([WIREGROVE, "report", "--format", "json", *arguments], capture_output=True).stdout)


def tshark_count(file: Path, display_filter: str, *options: str) -> int:
    command = ["tshark", "-r", str(file), "-Y", display_filter, "-T", "fields", "-e", "frame.number", *options]
    return len(subprocess.run(command, capture_output=True, check=True).stdout.split())


def check_filters() -> None:
    for name in ["openarena_voice_at_client1.pcap.gz", "websocket_after.pcap.gz"]:
        file = PROJECT / "tests/recordings" / name
        for text in FILTERS:
            # tshark also matches the headers that an ICMP error quotes.
            without_icmp = f"({text}) && !icmp"
            ours = sum(link["packets"] for link in report(file, "--filter", without_icmp)["links"])
            check(ours == tshark_count(file, without_icmp), f"{ours} packets in {name}: {text}")


def check_generated(folder: Path) -> None:
    subprocess.run([WIREGROVE, "model", "fit", PROJECT / "tests/recordings/websocket_after.pcap.gz", "-o", folder / "tcp.json"], check=True)
    checksums = [word for layer in ["ip", "udp", "tcp"] for word in ["-o", f"{layer}.check_checksum:TRUE"]]
    # Payloads are random, so only the layers that we write are dissected.
    as_data = ["-d", "udp.port==1-65535,data", "-d", "tcp.port==1-65535,data"]
    for model, name in [("openarena", "a.pcap"), ("counter-strike", "b.pcapng"), (str(folder / "tcp.json"), "c.pcap")]:
        subprocess.run([WIREGROVE, "model", "generate", model, "--players", "3", "-o", folder / name], check=True)
        sound = "ip.checksum.status == 1 && (udp.checksum.status == 1 || tcp.checksum.status == 1) && !_ws.malformed"
        packets = report(folder / name)["capture"]["packets"]
        check(tshark_count(folder / name, sound, *checksums, *as_data) == packets, f"tshark finds all {packets} generated packets sound")


def check_docs(folder: Path) -> None:
    """Runs every wiregrove command in a code block, and those of earlier releases' manuals, on stand-ins for the files that the docs name. Those that capture are left to live-check."""
    shutil.copytree(PROJECT / "samples", folder / "samples")
    for name in ["match", "tonight", "before", "after", "server", "client"]:
        subprocess.run([WIREGROVE, "sample", "skirmish", "-o", folder / f"{name}.pcapng"], check=True)
    for name, packets in [("part1", "1-9999"), ("part2", "10000-99999")]:
        subprocess.run(["editcap", "-r", "match.pcapng", f"{name}.pcapng", packets], cwd=folder, check=True)
    for name, players in [("two", "2"), ("eight", "8")]:
        subprocess.run([WIREGROVE, "model", "generate", "teeworlds", "--players", players, "-o", folder / f"{name}.pcapng"], check=True)
    subprocess.run([WIREGROVE, "report", "match.pcapng", "-o", "baseline.json"], cwd=folder)
    shutil.copy(PROJECT / "samples/skirmish.toml", folder / "wiregrove.toml")
    (folder / "reports").mkdir()
    shutil.copy(folder / "baseline.json", folder / "reports")
    environment = {**os.environ, "PATH": f"{WIREGROVE.parent}:{os.environ['PATH']}"}
    stored = sorted((PROJECT / "tests/stored").glob("commands-*.txt"))
    commands = [(file.stem, line) for file in stored for line in file.read_text().splitlines()]
    for page in [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]:
        blocks = "".join(re.findall(r"```(?:sh|yaml)\n(.*?)```", page.read_text(), re.S))
        lines = re.findall(r"^(?: *- run: )?(wiregrove (?!watch|record|relay|rehearse)(?:-report|[a-z]+)(?: .*)?)$", blocks, re.M)
        commands += [(page.name, line) for line in lines]
    for source, command in commands:
        # Several pages write a capture of the same name, and wiregrove overwrites none.
        for generated in folder.glob("*.pcap"):
            generated.unlink()
        # Nor does `init` replace a profile.
        if "-o wiregrove.toml" in command:
            (folder / "wiregrove.toml").unlink()
        result = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        shutil.copy(PROJECT / "samples/skirmish.toml", folder / "wiregrove.toml")
        check(result.returncode in (0, 1, 3), f"{source}: {command} {result.stderr if result.returncode == 2 else ''}")


def check_shared(shared: Path) -> None:
    games = shared / "corpus/games"
    for file in [*games.glob("headers_only_*.pcap"), games / "minecraft_beta_tcp.pcapng.gz", games / "nintendo.pcap"]:
        check(report(file)["architecture"] is not None, f"a game in {file.name}")
    for file in sorted((shared / "corpus/netmon").iterdir()):
        check((report(file)["architecture"] is not None) == ("teeworlds" in file.name), f"only Teeworlds is a game: {file.name}")
    check(any(link["process"] for link in report(shared / "corpus/netmon/nm34_v23_a.cap", "--include-private")["links"]), "Network Monitor's process table")
    for name, protocol in [("kcp.pcap", "kcp"), ("minecraft_pe_raknet.pcapng", "raknet"), ("../linktypes/teredo.pcap", "teredo")]:
        check(any(link["protocol"] == protocol for link in report(games / name)["links"]), f"{protocol} in {name}")
    photon = {row["count"] for link in report(shared / "engines/photon_albion.pcap")["links"] for row in link.get("message_types", [])}
    # Event 3 is on the wire 67 times, of which three are the one reliable command 160.
    check({65, 101} <= photon, "Photon: 65 of event 3, and 101 of request 1")
    recordings = [shared / "recordings" / f"teeworlds_{name}" for name in ["clean.pcapng", "any_sll.pcapng", "any_sll2.pcap"]]
    counts = [[(link["from"], link["packets"], link["ip_bytes"], link["payload_bytes"]) for link in report(file)["links"]] for file in recordings]
    check(counts[0] == counts[1] == counts[2], "the three Teeworlds link types agree")


def check_paths(engines: Path) -> None:
    faults = {"packet-loss", "size-dependent-loss", "needless-resends", "resend-storm", "high-latency", "saturated-link", "tick-drop"}
    for recording in json.loads((engines / "truth.json").read_text())["recordings"]:
        data = report(engines / recording["file"])
        for truth in recording["links"]:
            host = next(it for it in data["hosts"] if it["address"] == truth["client"])
            least, most = host["network_rtt_ms"]
            check(least <= truth["round_trip_ms"] <= most, f"{recording['file']}: {least} to {most} ms holds {truth['round_trip_ms']}")
            if not any(truth[way].get("packets_dropped") for way in ["to_server", "to_client"]):
                own = [it for it in data["findings"] if any((it[end] or {}).get("address") == truth["client"] for end in ["from", "to"])]
                check(not faults & {it["rule"] for it in own}, f"{recording['file']}: no blame for the clean path of {truth['client']}")


def padded(file: bytes) -> bytes:
    """A little-endian pcap or pcapng of Ethernet, followed by 68 MB of frames that are not IP. They have the last
    packet's time, so no packet's number changes, and nor does the capture's span."""
    frame = (b"\xff" * 6 + b"\x02" * 6 + b"\x88\xb5").ljust(1360, b"\0")
    lengths = struct.pack("<II", len(frame), len(frame))
    is_pcapng = file.startswith(b"\n\r\r\n")
    at, record = 0 if is_pcapng else 24, b""
    while at < len(file):
        kind, block_len, stored_len = struct.unpack_from("<III", file, at)
        if not is_pcapng:
            record = file[at : at + 8] + lengths + frame
        elif kind == 6:
            total = struct.pack("<I", 32 + len(frame))
            record = file[at : at + 4] + total + file[at + 8 : at + 20] + lengths + frame + total
        at += block_len if is_pcapng else 16 + stored_len
    return file + record * (68_000_000 // len(frame))


def check_padding(engines: Path, folder: Path) -> None:
    for file in sorted(engines.glob("*.pcap*")):
        keys = ["--keys", file.with_suffix(".keys")] if file.with_suffix(".keys").exists() else []
        (folder / file.name).write_bytes(padded(file.read_bytes()))
        before, after = report(file, *keys), report(folder / file.name, *keys)
        (folder / file.name).unlink()
        for it in (before, after):
            del it["capture"]["packets"], it["capture"]["notes"]
        changed = [key for key in {**before, **after} if before.get(key) != after.get(key)]
        check(not changed, f"padding {file.name} changes {', '.join(changed) or 'nothing'}")


if len(sys.argv) > 2:
    check_shared(Path(sys.argv[2]))
    check_paths(Path(sys.argv[2]) / "engines")
    with tempfile.TemporaryDirectory() as scratch:
        check_padding(Path(sys.argv[2]) / "engines", Path(scratch))
else:
    check_filters()
    for part in [check_generated, check_docs]:
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
sys.exit(f"{len(failures)} failed" if failures else 0)
