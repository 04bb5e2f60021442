import random
import select
import socket
import sys
import time

from kcp.extension import KCP

is_server = sys.argv[1] == "server"
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
udp.bind(("127.0.0.1", int(sys.argv[2]) if is_server else 0))
udp.connect(udp.recvfrom(2048, socket.MSG_PEEK)[1] if is_server else ("127.0.0.1", int(sys.argv[3])))

# The "turbo" settings of KCP's README, which games use.
kcp = KCP(0x11223344, no_delay=True, update_interval=10, resend_count=2, no_congestion_control=True)
kcp.include_outbound_handler(lambda _, datagram: udp.sendall(datagram))
start = next_tick = time.monotonic()
while True:
    if select.select([udp], [], [], 0.001)[0]:
        kcp.receive(udp.recv(2048))
        list(kcp.get_all_received())
    now = time.monotonic()
    if now >= next_tick:
        # Uneven ticks let acknowledgements travel both alone and with data.
        next_tick += random.uniform(0.04, 0.06)
        kcp.enqueue(random.randbytes(random.randint(60, 200)))
    kcp.update(int((now - start) * 1000))
