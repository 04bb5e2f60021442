import cbor2, websockets
from game import *

async def run(ws):
    async def send(ms):
        for n, b in ms: await ws.send(cbor2.dumps({"type": n, **b}, canonical=True))
    async def read():
        async for m in ws: cbor2.loads(m)
    reader = asyncio.create_task(read())
    await play(send)
    if not SERVER: await ws.close()
    await reader
    done.set()

async def main():
    if SERVER:
        async with websockets.serve(run, HOST, PORT):
            print("READY", flush=True)
            await done.wait()
    else:
        await run(await websockets.connect(f"ws://{HOST}:{PORT}/game", proxy=None))
done = asyncio.Event()
asyncio.run(main())
