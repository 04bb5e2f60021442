#!/usr/bin/env python3
"""Records a real client and server through a lossy relay, and writes the relay's counts to truth.json."""

import argparse
import gzip
import json
import os
import random
import select
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
DRIVERS = HERE / "drivers"
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", Path.home() / ".cache/wiregrove-drivers")).resolve()
PYTHON = BUILD / "venv/bin/python"

LOOPBACK = "127.0.0.1"
SERVER_PORT, RELAY_PORT, PEER_PORT, FIRST_CLIENT_PORT = 40000, 40100, 40200, 50000
SERVER_IP, CLIENT_IP = bytes([10, 0, 0, 1]), bytes([10, 0, 0, 11])
SECONDS, HANDSHAKE_SECONDS, DELAY, TICK = 12.0, 1.5, 0.025, 0.05
DROP_EVERY = 20


def checksum(data: bytes) -> bytes:
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF
    return (0xFFFF - total).to_bytes(2, "big")


class Pcap:
    def __init__(self) -> None:
        self.data = bytearray(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        self.ids = {SERVER_IP: 0, CLIENT_IP: 0}

    def next_id(self, source: bytes) -> int:
        self.ids[source] += 1
        return self.ids[source]

    def add(self, client_port: int, from_client: bool, payload: bytes) -> None:
        ends = [(CLIENT_IP, client_port), (SERVER_IP, SERVER_PORT)]
        (source, source_port), (target, target_port) = ends if from_client else reversed(ends)
        length = 8 + len(payload)
        udp = struct.pack(">HHH", source_port, target_port, length)
        udp += checksum(source + target + struct.pack(">HH", 17, length) + udp + payload) + payload
        ip = struct.pack(">BBHHHBB", 0x45, 0, 20 + length, self.next_id(source), 0x4000, 64, 17)
        ip += checksum(ip + source + target) + source + target
        frame = b"\2\0" + target + b"\2\0" + source + b"\x08\0" + ip + udp
        self.data += struct.pack("<IIII", *divmod(time.time_ns() // 1000, 10**6), len(frame), len(frame)) + frame


def bound(port: int) -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.bind((LOOPBACK, port))
    return udp


class Relay:
    """client <-> delay and drops <-> capture point <-> server"""

    def __init__(self) -> None:
        self.pcap = Pcap()
        self.sent: list[bytes] = []
        # Positions in `sent`.
        self.dropped: list[int] = []
        self.front = bound(RELAY_PORT)
        # turnutils_uclient opens several sockets, and the server must be able to tell them apart.
        self.backs: dict[int, socket.socket] = {}
        self.delayed: deque[tuple[float, int, bool, bytes]] = deque()
        self.not_yet_followed: dict[int, list[int]] = {}
        self.after_handshake = 0

    def run(self, tick: Callable[[], None]) -> None:
        if not select.select([self.front], [], [], 10)[0]:
            sys.exit("The client sent nothing.")
        start = next_tick = time.monotonic()
        while (now := time.monotonic()) < start + SECONDS:
            if now >= next_tick:
                next_tick += TICK
                tick()
            while self.delayed and self.delayed[0][0] <= now:
                _, port, from_client, payload = self.delayed.popleft()
                if from_client:
                    self.to_server(port, payload, may_drop=now > start + HANDSHAKE_SECONDS)
                else:
                    self.front.sendto(payload, (LOOPBACK, port))
            wake = min(next_tick, self.delayed[0][0]) if self.delayed else next_tick
            for ready in select.select([self.front, *self.backs.values()], [], [], max(0, wake - time.monotonic()))[0]:
                self.receive(ready)

    def receive(self, ready: socket.socket) -> None:
        payload, (_, port) = ready.recvfrom(65535)
        if ready is not self.front:
            port = next(port for port, back in self.backs.items() if back is ready)
            self.record(port, False, payload)
        elif port not in self.backs:
            self.backs[port] = bound(0)
        self.delayed.append((time.monotonic() + DELAY, port, ready is self.front, payload))

    def to_server(self, port: int, payload: bytes, may_drop: bool) -> None:
        self.sent.append(payload)
        self.after_handshake += may_drop
        if may_drop and self.after_handshake % DROP_EVERY == 0:
            # A real sender spends an IP id on a datagram that is lost later.
            self.pcap.next_id(CLIENT_IP)
            self.not_yet_followed.setdefault(port, []).append(len(self.sent) - 1)
            return
        self.dropped += self.not_yet_followed.pop(port, [])
        self.record(port, True, payload)
        self.backs[port].sendto(payload, (LOOPBACK, SERVER_PORT))

    def record(self, port: int, from_client: bool, payload: bytes) -> None:
        self.pcap.add(FIRST_CLIENT_PORT + list(self.backs).index(port), from_client, payload)


def kcp_pushes(datagram: bytes) -> Iterator[int]:
    while datagram:
        command, number, length = struct.unpack_from("<4xB7xI4xI", datagram)
        if command == 81:
            yield number
        datagram = datagram[24 + length :]


def kcp_has_new_push(datagram: bytes, earlier: list[bytes]) -> bool:
    return bool(set(kcp_pushes(datagram)).difference(*map(kcp_pushes, earlier)))


@dataclass(frozen=True)
class Transport:
    protocol: str
    implementation: str
    build: str
    servers: list[list[str]]
    client: list[str]
    # A gap in the numbers can show only the loss of a datagram whose number none of the earlier ones had.
    is_numbered: Callable[[bytes, list[bytes]], bool]
    talks_on_stdin: bool = False


def ends(*program: Path, option: str = "") -> tuple[list[list[str]], list[str]]:
    command, rest = [str(part) for part in program], [str(SERVER_PORT), str(RELAY_PORT), *option.split()]
    return [[*command, "server", *rest]], [*command, "client", *rest]


def ice_client(mode: str) -> list[str]:
    return [str(PYTHON), str(DRIVERS / "ice_client.py"), mode, str(RELAY_PORT), str(PEER_PORT)]


COTURN = [
    (
        f"turnserver -n -L {LOOPBACK} -E {LOOPBACK} -p {SERVER_PORT} --no-tcp --no-tls --no-dtls --no-cli -m 1 -a "
        "-u player:test -r test --allow-loopback-peers --db turn.db --pidfile turn.pid -l stdout"
    ).split(),
    f"turnutils_peer -L {LOOPBACK} -p {PEER_PORT}".split(),
]
TRANSPORTS = {
    "kcp": Transport(
        "kcp",
        "ikcp.c (reference), from PyPI kcp 0.1.6",
        "python",
        *ends(PYTHON, DRIVERS / "kcp_end.py"),
        kcp_has_new_push,
    ),
    "raknet": Transport(
        "raknet",
        "RakNet 4.081 (reference, lightly patched), from npm raknet-native 1.2.3",
        "raknet",
        *ends(BUILD / "raknet_end"),
        lambda datagram, _: datagram[0] & 0xE0 == 0x80,
    ),
    "netcode": Transport(
        "netcode",
        "crate netcode-official 1.0.0 (the makers' Rust port of netcode 1.02)",
        "netcode",
        *ends(BUILD / "debug/netcode_end"),
        lambda datagram, _: datagram[0] & 0x0F >= 4,
    ),
    "gns": Transport(
        "gns",
        "GameNetworkingSockets 1.6.0 (reference), from crate game-networking-sockets-sys 0.3.0",
        "gns",
        *ends(BUILD / "gns_end"),
        lambda datagram, _: datagram[0] >= 0x80,
    ),
    "gns_spacing": Transport(
        "gns",
        "GameNetworkingSockets 1.6.0 (reference) with SendTimeSincePreviousPacket, "
        "from crate game-networking-sockets-sys 0.3.0",
        "gns",
        *ends(BUILD / "gns_end", option="spacing"),
        lambda datagram, _: datagram[0] >= 0x80,
    ),
    "dtls": Transport(
        "dtls",
        "OpenSSL 3.0 s_server and s_client, from Debian 12",
        "certificate",
        [
            f"openssl s_server -dtls1_2 -quiet -mtu 1200 -accept {LOOPBACK}:{SERVER_PORT} -cert".split()
            + [str(BUILD / "dtls.pem")]
        ],
        f"openssl s_client -dtls1_2 -quiet -nocommands -mtu 1200 -connect {LOOPBACK}:{RELAY_PORT}".split(),
        lambda *_: True,
        talks_on_stdin=True,
    ),
    "stun": Transport(
        "stun",
        "coturn 4.6.1 from Debian 12, and PyPI aioice 0.15.1",
        "python",
        COTURN,
        ice_client("stun"),
        lambda *_: False,
    ),
    "turn": Transport(
        "turn",
        "coturn 4.6.1 from Debian 12, and PyPI aioice 0.15.1",
        "python",
        COTURN,
        ice_client("turn"),
        lambda *_: False,
    ),
    "turn_indications": Transport(
        "turn",
        "coturn 4.6.1 turnserver and turnutils_uclient, from Debian 12",
        "nothing",
        COTURN,
        (
            f"turnutils_uclient -s -c -n 400 -z 50 -l 130 -u player -w test -L {LOOPBACK} -e {LOOPBACK} "
            f"-r {PEER_PORT} -p {RELAY_PORT} {LOOPBACK}"
        ).split(),
        lambda *_: False,
    ),
}


def capture(transport: Transport) -> Relay:
    relay = Relay()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())

        def start(command: list[str]) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(command, bufsize=0, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        processes = [start(command) for command in transport.servers]
        time.sleep(2)
        processes.append(start(transport.client))

        def tick() -> None:
            for process in processes:
                if process.poll() is not None:
                    sys.exit(f"{process.args!r} ended early.")
                if transport.talks_on_stdin and process.stdin:
                    process.stdin.write(random.randbytes(random.randint(60, 200)))

        relay.run(tick)
    return relay


def record(name: str) -> None:
    transport, file, truth = TRANSPORTS[name], f"{name}.pcap.gz", HERE / "truth.json"
    relay = capture(transport)
    if not relay.dropped:
        sys.exit("Too little traffic followed the handshake.")
    (HERE / file).write_bytes(gzip.compress(relay.pcap.data, mtime=0))
    row = {
        "file": file,
        "implementation": transport.implementation,
        "protocol": transport.protocol,
        "dropped": len(relay.dropped),
        "dropped_numbered": sum(transport.is_numbered(relay.sent[at], relay.sent[:at]) for at in relay.dropped),
        "rtt_ms": round(2000 * DELAY),
    }
    others = [old for old in json.loads(truth.read_text()) if old["file"] != file] if truth.exists() else []
    truth.write_text(json.dumps(sorted([*others, row], key=lambda row: row["file"]), indent=2) + "\n")
    print(json.dumps(row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=TRANSPORTS)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.isolated:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return record(arguments.name)
    BUILD.mkdir(parents=True, exist_ok=True)
    subprocess.run(["sh", DRIVERS / "build.sh", TRANSPORTS[arguments.name].build], cwd=BUILD, check=True)
    # Some libraries insist on binding every address. In this namespace there is only loopback.
    os.execvp("unshare", ["unshare", "-rn", sys.executable, __file__, arguments.name, "--isolated"])


if __name__ == "__main__":
    main()
