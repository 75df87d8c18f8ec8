"""TLS connections between hosts. No message is read until both ends have proved who they are."""

import contextlib
import ipaddress
import selectors
import socket
import ssl
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.distributed.identity import Identity

_GREETING_SECONDS = 10
_MOST_HANDSHAKES = 128
_HEADER_BYTES = 4
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Peer:
    """Another host of the job. One thread at a time may send to it or receive from it."""

    def __init__(self, connection: ssl.SSLSocket, rank: int) -> None:
        self.rank, self._connection = rank, connection
        connection.settimeout(_GREETING_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def set_timeout(self, seconds: float | None) -> None:
        self._connection.settimeout(seconds)

    def send_bytes(self, message: bytes) -> None:
        self._connection.sendall(len(message).to_bytes(_HEADER_BYTES, "little") + message)

    def receive_bytes(self) -> bytearray:
        return self._read(int.from_bytes(self._read(_HEADER_BYTES), "little"))

    def send(self, values: NDArray[np.int64]) -> None:
        self.send_bytes(values.tobytes())

    def receive(self) -> NDArray[np.int64]:
        return np.frombuffer(self.receive_bytes(), np.int64)

    def interrupt(self) -> None:
        """From any thread, make the one that uses the connection fail."""
        with contextlib.suppress(OSError):
            # An SSLSocket's own `shutdown` would leave later sends unencrypted.
            socket.socket.shutdown(self._connection, socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()

    def _read(self, size: int) -> bytearray:
        unfilled = memoryview(content := bytearray(size))
        while unfilled:
            if not (count := self._connection.recv_into(unfilled)):
                raise ConnectionResetError("The connection was closed.")
            unfilled = unfilled[count:]
        return content


def dial(identity: Identity, rank: int, address: Address) -> Peer:
    """One attempt. It raises an OSError unless that host answers."""
    if not identity.trust(rank):
        raise FileNotFoundError("It has left no certificate under `output`, which all hosts share.")
    with socket.create_connection(address, _GREETING_SECONDS) as plain:
        connection = identity.client.wrap_socket(plain)
    if identity.rank_of(connection) != rank:
        connection.close()
        raise ConnectionRefusedError("Another host answered.")
    return Peer(connection, rank)


class Listener:
    """Takes many handshakes at once and waits for none, so that no caller can hold up another."""

    def __init__(self, identity: Identity, address: Address) -> None:
        """Port 0 stands for any that is free."""
        self._identity, self._socket = identity, _listen(address)
        self._socket.setblocking(False)
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._handshakes: list[ssl.SSLSocket] = []
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    def admit(self, seconds: float) -> list[Peer]:
        """The trusted hosts that finish a handshake, after a wait of at most `seconds`."""
        ready = [key.fileobj for key, _ in self._selector.select(seconds)]
        peers = [self._shake(it) for it in self._handshakes[:] if it in ready]
        if self._socket in ready:
            with contextlib.suppress(OSError):
                self._accept()
        return [peer for peer in peers if peer]

    def close(self) -> None:
        self._selector.close()
        for connection in (self._socket, *self._handshakes):
            connection.close()

    def _accept(self) -> None:
        with self._socket.accept()[0] as plain:
            plain.setblocking(False)
            connection = self._identity.server.wrap_socket(
                plain, server_side=True, do_handshake_on_connect=False
            )
        if len(self._handshakes) == _MOST_HANDSHAKES:
            self._forget(self._handshakes[0]).close()
        self._handshakes.append(connection)
        self._selector.register(connection, selectors.EVENT_READ)

    def _shake(self, connection: ssl.SSLSocket) -> Peer | None:
        try:
            connection.do_handshake()
            if (rank := self._identity.rank_of(connection)) is not None:
                peer = Peer(connection, rank)
                self._forget(connection)
                return peer
        except ssl.SSLWantReadError:
            return None
        except OSError:  # Also a caller whose buffer has no room for our few hundred bytes.
            pass
        self._forget(connection).close()
        return None

    def _forget(self, connection: ssl.SSLSocket) -> ssl.SSLSocket:
        self._handshakes.remove(connection)
        self._selector.unregister(connection)
        return connection


def _listen(address: Address) -> socket.socket:
    """On the address itself if it is this machine's. Any other may lead here by any interface."""
    host = "127.0.0.1" if address.host == "localhost" else address.host
    if _is_own(host):
        return socket.create_server((host, address.port), family=_family(host))
    has_both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if has_both else socket.AF_INET
    return socket.create_server(("", address.port), family=family, dualstack_ipv6=has_both)


def _is_own(host: str) -> bool:
    try:
        with socket.socket(_family(host)) as trial:
            trial.bind((host, 0))
    except (ValueError, OSError):
        return False
    return True


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
