"""The toy game: 120 ticks at 20 Hz."""
import asyncio, collections, json, os, struct, sys
SERVER, HOST, PORT, KEYS = sys.argv[1] == "server", os.environ["HOST"], int(os.environ["PORT"]), os.environ["KEYS"]
TYPES = dict(state=1, score=2, input=3, chat=4, map=5)

def tick(t):
    if SERVER:
        yield "state", dict(tick=t, players=[dict(id=i, x=t * 1.5 + i, y=200 - t) for i in range(2 + t % 3)])
        if t % 10 == 5: yield "score", dict(red=t, blue=t // 2)
    else:
        yield "input", dict(seq=t, dx=t % 3 - 1, fire=t % 7 == 0)
        if t % 15 == 7: yield "chat", dict(text="good game, well played " + "ha" * (5 + t % 11))

def frame(length, name, b):
    """Length (of type and body, not of itself), type byte, body."""
    if name == "state": b = struct.pack("<I", b["tick"]) + b"".join(struct.pack("<Bff", *p.values()) for p in b["players"])
    elif name == "score": b = struct.pack("<HH", *b.values())
    elif name == "input": b = struct.pack("<Ib?", *b.values())
    elif name == "chat": b = b["text"].encode()
    return struct.pack(length, 1 + len(b)) + bytes([TYPES[name]]) + b

async def play(send, tick=tick):
    sent = collections.Counter()
    for t in range(120):
        messages = list(tick(t))
        await send(messages)
        sent.update(n for n, _ in messages)
        await asyncio.sleep(0.05)
    print("SENT", json.dumps(sent), flush=True)
    await asyncio.sleep(0.5)
