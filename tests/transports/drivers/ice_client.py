import asyncio
import random
import sys

from aioice import stun, turn


async def main(mode: str, server: tuple[str, int], peer: tuple[str, int]) -> None:
    if mode == "turn":
        relayed, _ = await turn.create_turn_endpoint(asyncio.DatagramProtocol, server, "player", "test")
        while True:
            relayed.sendto(random.randbytes(random.randint(60, 200)), peer)
            await asyncio.sleep(0.05)
    direct, _ = await asyncio.get_running_loop().create_datagram_endpoint(asyncio.DatagramProtocol, remote_addr=server)
    while True:
        direct.sendto(bytes(stun.Message(stun.Method.BINDING, stun.Class.REQUEST)))
        await asyncio.sleep(0.05)


asyncio.run(main(sys.argv[1], ("127.0.0.1", int(sys.argv[2])), ("127.0.0.1", int(sys.argv[3]))))
