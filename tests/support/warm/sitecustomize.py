"""Python imports this as it starts. The process hands its work to `server.py`, and waits."""

import json
import os
import socket
import sys


def hand_over(address):
    files = [it for it in range(256) if os.access(f"/dev/fd/{it}", os.F_OK)]
    request = {
        "pid": os.getpid(),
        "files": files,
        "line": sys.orig_argv[1:],
        "path": sys.path,
        "environment": dict(os.environ),
    }
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"\n"], files)
        server.sendall(f"{json.dumps(request)}\n".encode())
        code = int(server.recv(16) or 1)
    if code < 0:
        os.kill(os.getpid(), -code)
    os._exit(code)


if "WARM_SERVER" in os.environ:
    hand_over(os.environ["WARM_SERVER"])
