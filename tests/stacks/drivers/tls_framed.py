import ssl
from game import *

def with_map(t):
    yield from tick(t)
    if SERVER and t % 30 == 15: yield "map", bytes(i // 50 for i in range(2999))  # 3,000 with its type byte

async def run(r, w):
    async def send(ms): w.write(b"".join(frame(">I", *m) for m in ms))  # one write for each tick
    reader = asyncio.create_task(r.read())
    await play(send, with_map)
    if SERVER: await reader
    w.close()
    await w.wait_closed()
    done.set()

async def main():
    c = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if SERVER else ssl.PROTOCOL_TLS_CLIENT)
    if SERVER:
        c.load_cert_chain("cert.pem", "key.pem")
        await asyncio.start_server(run, HOST, PORT, ssl=c)
        print("READY", flush=True)
        await done.wait()
    else:
        c.load_verify_locations("cert.pem")
        c.keylog_filename = KEYS
        await run(*await asyncio.open_connection(HOST, PORT, ssl=c))
done = asyncio.Event()
asyncio.run(main())
