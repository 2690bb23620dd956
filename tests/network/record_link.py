"""record_link.py FILE: writes every frame that crosses eth0 of this test host to FILE, until it is killed."""

import socket
import sys

ALL_PROTOCOLS = 3
FORCE_RECEIVE_BUFFER = 33

link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.setsockopt(socket.SOL_SOCKET, FORCE_RECEIVE_BUFFER, 1 << 26)
link.bind(("eth0", ALL_PROTOCOLS))
with open(sys.argv[1], "wb", buffering=0) as recording:
    print("recording", flush=True)
    while True:
        recording.write(link.recv(1 << 17))
