"""Imports TensorFlow, TFX and tfx-boost once, and forks for each process that hands it its work.

The fork takes that process's files, folder, namespaces, environment and command line. It is killed
when that process is, and gets no other signal.
"""

import atexit
import contextlib
import ctypes
import fcntl
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from pathlib import Path

MODULES = (
    "tfx.v1",
    "tfx.tools.cli.cli_main",
    "tfx_boost.cli.commands",
    "tfx_boost.components.monitor_run",
    "tfx_boost.pipeline.definition",
    "tfx_boost.pipeline.session",
    "tfx_boost.serving.scoring",
)


def preload():
    gc.disable()
    for name in MODULES:
        importlib.import_module(name)
    from numba.core.registry import cpu_target

    from tfx_boost import components

    for name in components.__all__:
        getattr(components, name)
    cpu_target.target_context.refresh()  # Numba's own imports, which the first kernel would cause.
    gc.freeze()
    gc.enable()


def next_request(listener):
    """Returns only in a fork, with the request and the files that came with it."""
    while True:
        if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
            os._exit(0)  # The tests have ended.
        client, _ = listener.accept()
        if not os.fork():
            break
        client.close()
        os.waitpid(-1, os.WNOHANG)  # An earlier fork that has ended.
    listener.close()
    files = socket.recv_fds(client, 1, 256)[1]
    with client.makefile() as lines:
        request = json.loads(lines.readline())
    if worker := os.fork():
        for file in files:
            os.close(file)
        watch(worker, client)
    client.close()
    os.setpgrp()
    return request, files


def watch(worker, client):
    def kill_with_client():
        with contextlib.suppress(OSError):
            client.recv(1)
            os.kill(worker, signal.SIGKILL)

    threading.Thread(target=kill_with_client).start()
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    with contextlib.suppress(OSError):
        client.sendall(str(code).encode())
    os._exit(0)


def take_place(request, files):
    # Out of the way first, since one may have the number that another must get.
    copies = [fcntl.fcntl(file, fcntl.F_DUPFD, 256) for file in files]
    for file in files:
        os.close(file)
    for copy, number in zip(copies, request["files"], strict=True):
        os.dup2(copy, number)
        os.close(copy)
    process = Path(f"/proc/{request['pid']}")
    if not (process / "ns/net").samefile("/proc/self/ns/net"):
        enter_pod(process)
    os.chdir(process / "cwd")
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.path[:], tempfile.tempdir = request["path"], None


def enter_pod(process):
    network, mounts, root = (os.open(process / it, 0) for it in ("ns/net", "ns/mnt", "root"))
    for namespace in (network, mounts):
        assert ctypes.CDLL(None).setns(namespace, 0) == 0
    os.fchdir(root)
    os.chroot(".")


def run(first, *rest):
    if first == "-m":
        sys.argv, sys.path[:0] = list(rest), [str(Path.cwd())]
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv, sys.path[:0] = [first, *rest[1:]], [""]
        exec(rest[0], {"__name__": "__main__"})
    else:
        sys.argv, sys.path[:0] = [first, *rest], [str(Path(first).resolve().parent)]
        runpy.run_path(first, run_name="__main__")


def main():
    exit_code = 1

    @atexit.register
    def exit_at_once():
        """After every other handler. It skips the freeing of modules, which takes a second."""
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_code)

    preload()
    request, files = next_request(socket.socket(fileno=int(sys.argv[1])))
    take_place(request, files)
    try:
        run(*request["line"])
        exit_code = 0
    except SystemExit as ending:
        exit_code = 1 if isinstance(ending.code, str) else ending.code or 0
        raise


if __name__ == "__main__":
    main()
