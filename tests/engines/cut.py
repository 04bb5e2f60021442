#!/usr/bin/env python3
"""cut.py FOLDER: cuts the start of each recording in FOLDER into this one, and counts its messages into truth.json.

It uses nothing of wiregrove. It first counts a whole recording, and stops unless that agrees with the programs' logs."""

import gzip
import json
import re
import socket
import struct
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

SECONDS = 7
# A message's name, and its bytes with the headers that are its own.
Messages = Iterator[tuple[str, float]]


class Repeats:
    """Tells a reliable piece that comes again on one link, and sums the bytes of those."""

    def __init__(self):
        self.seen, self.bytes = set(), 0

    def has(self, key, size: float) -> bool:
        is_repeat = key in self.seen
        self.seen.add(key)
        self.bytes += size * is_repeat
        return is_repeat


def number(data: bytes, at: int, width: int, order="little") -> int:
    return int.from_bytes(data[at : at + width], order)


def enet(datagrams: list[bytes], repeats: Repeats) -> Iterator[tuple[bytes, int]]:
    """Each message once, with the bytes of its commands."""
    header_lens = {1: 8, 2: 48, 3: 44, 4: 8, 5: 4, 6: 6, 7: 8, 8: 24, 9: 8, 10: 12, 11: 16, 12: 24}
    pieces = defaultdict(dict)
    for data in datagrams:
        at = 4 if data[0] & 0x80 else 2
        while at < len(data):
            kind, command = data[at] & 15, data[at:]
            head = header_lens[kind]
            size = number(command, 4 if kind == 6 else 6, 2, "big") if kind in (6, 7, 8, 9, 12) else 0
            at += head + size
            if not size or kind in (6, 8) and repeats.has(command[1:4], head + size):
                continue
            if kind not in (8, 12):
                yield command[head : head + size], head + size
                continue
            parts = pieces[command[1], command[4:6]]
            parts[number(command, 12, 4, "big")] = command[head : head + size]
            if len(parts) == number(command, 8, 4, "big"):
                whole = b"".join(parts[it] for it in sorted(parts))
                yield whole, len(whole) + head * len(parts)


def godot3(datagrams: list[bytes], is_up: bool, repeats: Repeats) -> Messages:
    for message, size in enet(datagrams, repeats):
        if message[8:9] == b"\0" and len(message) > 13:
            yield f"RPC Game/{'Player' if is_up else 'World'}:{message[13:].split(bytes(1))[0].decode()}", size


def godot4(datagrams: list[bytes], is_up: bool, repeats: Repeats) -> Messages:
    for message, size in enet(datagrams, repeats):
        command = message[0] & 7
        if command == 0:
            yield f"RPC Game/{'Player' if is_up else 'World'}:method {message[1 + (1 << (message[0] >> 4 & 3))]}", size
        elif command in (4, 5):
            yield ["spawn Mob#", "despawn"][command - 4], size
        elif command == 6:
            name, at, head = ("delta Mob#", 1, 16) if message[0] & 16 else ("sync Mob#", 3, 8)
            while at < len(message):
                size = head + number(message, at + head - 4, 4)
                at += size
                yield name, size


def kcp2k(datagrams: list[bytes], repeats: Repeats) -> Iterator[tuple[bytes, int]]:
    """Each message from its kind on, with the bytes of the headers that splitting it added."""
    segments = {}
    for data in datagrams:
        if data[0] == 2:
            yield data[5:], 0
        at = 5
        while data[0] == 1 and at < len(data):
            _, command, left, _, _, sequence, _, size = struct.unpack_from("<IBBHIIII", data, at)
            if command == 81 and not repeats.has(sequence, 24 + size):
                segments[sequence] = left, data[at + 24 : at + 24 + size]
            at += 24 + size
    pieces, sequence = [], 0
    while sequence in segments:
        left, piece = segments[sequence]
        pieces, sequence = [*pieces, piece], sequence + 1
        if not left:
            yield b"".join(pieces), 24 * (len(pieces) - 1)
            pieces = []


def mirror_hash(name: str) -> int:
    value = 0x811C9DC5
    for byte in name.encode():
        value = (value ^ byte) * 0x1000193 & 0xFFFFFFFF
    return (value >> 16 ^ value) & 0xFFFF


def mirror(datagrams: list[bytes], _: bool, repeats: Repeats) -> Messages:
    names = {mirror_hash(f"Mirror.{name}Message"): name for name in ["EntityState", "Rpc", "Command"]}
    for batch, added in kcp2k(datagrams, repeats):
        at = 9
        while batch[0] in (3, 4) and at < len(batch):
            head, size = (1, batch[at]) if batch[at] <= 240 else (2, 240 + (batch[at] - 241 << 8) + batch[at + 1])
            if batch[at] == 249:
                head, size = 3, 2288 + number(batch, at + 1, 2, "big")
            message, at = batch[at + head :][:size], at + head + size
            name = names.get(number(message, 0, 2), f"message 0x{number(message, 0, 2):04X}")
            if name in ("Rpc", "Command"):
                # After the object's id and the component's index.
                name += f" 0x{number(message, 4, 2):04X}"
            yield name, head + size + added * (at == len(batch))


def litenetlib(datagrams: list[bytes], _: bool, repeats: Repeats, version: int) -> Messages:
    pieces = defaultdict(dict)
    for data in datagrams:
        packets, at = ([], 1) if data[0] & 31 == 11 + version else ([(data, len(data))], len(data))
        while at < len(data):
            size = number(data, at, 2)
            packets.append((data[at + 2 : at + 2 + size], 2 + size))
            at += 2 + size
        for packet, size in packets:
            if packet[0] & 31 == 0:
                yield f"type {packet[1]}", size
            elif packet[0] & 31 in (1, version) and not repeats.has(packet[1:4], size):
                if packet[0] & 31 == 2:
                    # Version 2 puts several reliable messages under one number.
                    while len(packet) > 4:
                        yield f"type {packet[6]}", 2 + number(packet, 4, 2)
                        packet = packet[2 + number(packet, 4, 2) :]
                    continue
                if not packet[0] & 0x80:
                    yield f"type {packet[4]}", size
                    continue
                parts = pieces[packet[4:6]]
                parts[number(packet, 6, 2)] = packet[10], size
                if len(parts) == number(packet, 8, 2):
                    yield f"type {parts[0][0]}", sum(size for _, size in parts.values())


def lidgren(datagrams: list[bytes], _: bool, repeats: Repeats) -> Messages:
    pieces = defaultdict(dict)
    for data in datagrams:
        while data:
            size = 5 + (number(data, 3, 2) + 7) // 8
            message, data = data[:size], data[size:]
            if message[0] >= 128 or message[0] >= 34 and repeats.has(message[:3], size):
                continue
            if not message[1] & 1:
                yield f"type {message[5]}", size
                continue
            bits = BitReader(message[5:])
            group, total_bits, chunk_bytes, index = (bits.varint(more=0x80) for _ in range(4))
            parts = pieces[group]
            parts[index] = bits.take(8), size
            if len(parts) * chunk_bytes * 8 >= total_bits:
                yield f"type {parts[0][0]}", sum(size for _, size in parts.values())


class BitReader:
    def __init__(self, data: bytes):
        self.value, self.at = int.from_bytes(data, "little"), 0

    def take(self, bits: int) -> int:
        self.at += bits
        return self.value >> self.at - bits & (1 << bits) - 1

    def varint(self, more: int) -> int:
        """Seven bits a byte. Lidgren says in the highest bit that more follow, and Unreal in the lowest."""
        byte = self.take(8)
        return (byte >> 1 if more == 1 else byte & 127) + (self.varint(more) << 7 if byte & more else 0)


def unreal(datagrams: list[bytes], _: bool, repeats: Repeats) -> Messages:
    partial = Counter()
    for data in datagrams:
        bits = BitReader(data)
        if bits.take(6) >> 5:
            continue
        bits.take(28 + 32 * (bits.take(4) + 1))
        if bits.take(1):
            bits.take(10)
            bits.take(8 * bits.take(1))
        while bits.at < bits.value.bit_length() - 2:
            start = bits.at
            opens, closes = (bits.take(1), bits.take(1)) if bits.take(1) else (0, 0)
            bits.take(1 + 4 * closes)
            reliable, channel, is_partial = bits.take(1), bits.varint(more=1), bits.take(3) >> 2
            key = channel, bits.take(10 * reliable)
            is_last = bits.take(2) >> 1 if is_partial else 1
            if reliable or opens:
                bits.take(1)
                bits.varint(more=1)
            bits.take(bits.take(13))
            if reliable and repeats.has(key, (bits.at - start) / 8):
                continue
            partial[channel] += bits.at - start
            if is_last:
                name = "control channel" if channel == 0 else f"{'spawn on ' * opens}channel {channel}"
                yield name, partial.pop(channel) / 8


def websocket(stream: bytes) -> Iterator[tuple[bytes, int]]:
    stream = stream.partition(b"\r\n\r\n")[2]
    while len(stream) >= 2:
        size, is_masked = stream[1] & 127, stream[1] >> 7
        head, size = (4, number(stream, 2, 2, "big")) if size == 126 else (2, size)
        mask, head = stream[head : head + 4] if is_masked else bytes(4), head + 4 * is_masked
        if len(stream) < head + size:
            return
        if stream[0] & 15 in (0, 1, 2):
            yield bytes(byte ^ mask[at % 4] for at, byte in enumerate(stream[head : head + size])), head + size
        stream = stream[head + size :]


def colyseus(stream: bytes, *_) -> Messages:
    for message, size in websocket(stream):
        if message[0] in (13, 17):
            yield message[2 : 2 + (message[1] & 31)].decode(), size
        elif message[0] in (14, 15):
            yield ["full state", "state patch"][message[0] - 14], size


def signalr(stream: bytes, *_) -> Messages:
    # A frame may hold several messages, or a piece of one. Its header counts with the first that starts in it.
    text, size, head = b"", 0, 0
    for frame, frame_size in websocket(stream):
        head += frame_size - len(frame)
        for piece in re.findall(b"[^\x1e]*\x1e|[^\x1e]+", frame):
            if not text:
                size, head = head, 0
            text += piece
            if text.endswith(b"\x1e"):
                if target := json.loads(text[:-1]).get("target"):
                    yield target, size + len(text)
                text = b""


def socketio(stream: bytes, *_) -> Messages:
    return ((json.loads(message[2:])[0], size) for message, size in websocket(stream) if message.startswith(b"42"))


ENGINES = {
    "colyseus": (colyseus, ["websocket", "colyseus"]),
    "godot3": (godot3, ["enet", "godot"]),
    "godot4": (godot4, ["enet", "godot"]),
    "lidgren": (lidgren, ["lidgren"]),
    "litenetlib1": (lambda *link: litenetlib(*link, version=1), ["litenetlib"]),
    "litenetlib2": (lambda *link: litenetlib(*link, version=2), ["litenetlib"]),
    "mirror": (mirror, ["kcp", "mirror"]),
    "signalr": (signalr, ["websocket", "signalr"]),
    "socketio": (socketio, ["websocket", "socketio"]),
    "unreal_utcp": (unreal, ["unreal"]),
}


def ip_records(file: bytes) -> Iterator[bytes]:
    at = 24
    while at < len(file):
        record = file[at : at + 16 + number(file, at + 8, 4)]
        at += len(record)
        if record[28:30] == b"\x08\0" and record[39] in (6, 17):
            yield record


def count(engine: str, records: list[bytes], sender: str, receiver: str, is_up: bool) -> dict:
    """The busiest link from one address to the other."""
    links = defaultdict(list)
    for record in records:
        if record[42:50] == socket.inet_aton(sender) + socket.inet_aton(receiver):
            links[record[50:54]].append(record[30 : 30 + number(record, 32, 2, "big")])
    packets = max(links.values(), key=len)
    stranded = 0
    if packets[0][9] == 17:
        carried = [packet[28:] for packet in packets]
    else:
        segments = sorted(((number(it, 24, 4, "big") - number(packets[0], 24, 4, "big") - 1) % 2**32, it[20 + (it[32] >> 4) * 4 :]) for it in packets)
        carried = b""
        for at, text in segments:
            carried += text[len(carried) - at :] if at <= len(carried) else b""
            stranded += len(text) * (at > len(carried))
    messages, repeats = defaultdict(lambda: [0, 0]), Repeats()
    for name, size in ENGINES[engine][0](carried, is_up, repeats):
        messages[name] = [messages[name][0] + 1, messages[name][1] + size]
    totals = {name: [number, round(size)] for name, (number, size) in sorted(messages.items())}
    return {"from": sender, "to": receiver, "packets": len(packets), "ip_bytes": sum(map(len, packets)),
            "resent_bytes": round(repeats.bytes), "stranded_bytes": stranded, "messages": totals}


def check_against_logs(engine: str, records: list[bytes], server: str, client: dict) -> None:
    down, up = client["to_client"], client["to_server"]
    for logs, ends, is_up in [(down.get("messages_in_capture", down["messages_sent"]), (server, client["client"]), False),
                              (up["messages_received"], (client["client"], server), True)]:
        counted = count(engine, records, *ends, is_up)["messages"].values()
        for name, logged in logs.items():
            is_found = any(number == logged["count"] and size >= logged["bytes"] for number, size in counted)
            assert is_found or name == "(join)", f"{engine} {ends}: {name} {logged} is not among {list(counted)}"


def cut(engine: str, source: Path, logs: dict) -> dict:
    file, server = source.read_bytes(), logs["server"]
    records = list(ip_records(file))
    # The client that loses nothing, and the one that loses most.
    by_loss = sorted(logs["links"], key=lambda link: link["to_client"]["packets_dropped"])
    check_against_logs(engine, records, server, by_loss[0])
    clients = [by_loss[0]["client"], by_loss[-1]["client"]]
    records = [it for it in records if {it[42:46], it[46:50]} & set(map(socket.inet_aton, clients))]
    time = lambda record: number(record, 0, 4) + number(record, 4, 4) / 1e6
    records = [it for it in records if time(it) < time(records[0]) + SECONDS]
    Path(__file__).with_name(f"{engine}.pcap.gz").write_bytes(gzip.compress(file[:24] + b"".join(records), mtime=0))
    links = [count(engine, records, *ends, ends[1] == server) for client in clients for ends in [(server, client), (client, server)]]
    return {"layers": ENGINES[engine][1], "links": links}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    logs = {it["file"]: it for it in json.loads((folder / "truth.json").read_text())["recordings"]}
    entries = []
    for engine in ENGINES:
        truth = cut(engine, folder / f"{engine}.pcap", logs[f"{engine}.pcap"])
        links = ",\n".join(f"  {json.dumps(link)}" for link in truth["links"])
        entries.append(f'"{engine}": {{"layers": {json.dumps(truth["layers"])}, "links": [\n{links}\n]}}')
    Path(__file__).with_name("truth.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
