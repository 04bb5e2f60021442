"""bursts.py PORT: sends bursts of small datagrams to itself on loopback, and prints how many."""
import socket
import sys
import time

BURSTS, DATAGRAMS = 20, 1000

with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(type=socket.SOCK_DGRAM) as player:
    server.bind(("127.0.0.1", int(sys.argv[1])))
    for _ in range(BURSTS):
        for number in range(DATAGRAMS):
            player.sendto(number.to_bytes(100, "little"), server.getsockname())
        time.sleep(0.05)
print("sent", BURSTS * DATAGRAMS)
