from aioquic.asyncio import connect, serve
from aioquic.quic.configuration import QuicConfiguration
from game import *

async def run(r, w):
    async def send(ms): w.write(b"".join(frame("<H", *m) for m in ms))
    await play(send)
    w.write_eof()
    await r.read()
    await asyncio.sleep(0.5)
    done.set()

async def main():
    c = QuicConfiguration(is_client=not SERVER, alpn_protocols=["toygame/1"])
    if SERVER:
        c.load_cert_chain("cert.pem", "key.pem")
        await serve(HOST, PORT, configuration=c, stream_handler=lambda r, w: asyncio.create_task(run(r, w)))
        print("READY", flush=True)
        await done.wait()
        await asyncio.sleep(1)
    else:
        c.load_verify_locations("cert.pem")
        c.secrets_log_file = open(KEYS, "w")
        async with connect(HOST, PORT, configuration=c) as q: await run(*await q.create_stream())
done = asyncio.Event()
asyncio.run(main())
