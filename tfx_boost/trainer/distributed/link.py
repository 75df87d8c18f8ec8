"""One host's link to the others of its job.

All call the first host, which watches them and tells them where the others listen. They then form
a binary tree, so each sums with at most three others, however many there are. No port stays open.
"""

import contextlib
import threading
import time
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from upath import UPath

from tfx_boost.errors import ConfigError, describe
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.distributed.connections import Address, Listener, Peer, dial
from tfx_boost.trainer.distributed.identity import Identity
from tfx_boost.trainer.distributed.summing import sum_over_tree
from tfx_boost.trainer.distributed.watch import BEAT_SECONDS, RESUME, Ending, Watch

Purpose = Literal["watch", "sum"]

_NEWS_SECONDS = 5
"""How long an ending may take to reach every host."""


@dataclass(frozen=True)
class Place:
    rank: int
    size: int
    own: Address
    """Where the others reach this host. Port 0 stands for any that is free."""
    first: Address


class _Greeting(BaseModel):
    purpose: Purpose
    address: Address
    release: str


class Link:
    """It joins the others in the background. An error within its block ends their work too."""

    def __init__(self, place: Place, folder: UPath, join_seconds: float) -> None:
        """All hosts must reach `folder`, and only they may be able to write to it."""
        self._place, self._join_seconds = place, join_seconds
        self._identity = Identity(folder, place.rank)
        self._listener = Listener(self._identity, place.own)
        self.address = self._listener.address
        self.cluster = Cluster(self._reduce, place.rank, place.size, check=self._check)
        self._parent: Peer | None = None
        self._children: list[Peer] = []
        self._watch = Watch(self._interrupt)
        self._joining = threading.Thread(target=self._join, daemon=True)
        self._joining.start()

    def __enter__(self) -> "Link":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(Ending.of(error, self._place.rank) if error else Ending(exit_code=0))
        self._joining.join(_NEWS_SECONDS)
        self._watch.wait_until_told(_NEWS_SECONDS)
        for peer in self._neighbours():
            peer.close()

    @property
    def ending(self) -> Ending | None:
        return self._watch.ending

    def end(self, ending: Ending) -> None:
        self._watch.end(ending)

    def is_joining(self, seconds: float | None) -> bool:
        """Whether it still waits for others, after a wait of at most `seconds`."""
        self._joining.join(seconds)
        return self._joining.is_alive()

    def _check(self) -> None:
        if self.ending:
            raise self.ending.as_error()

    def _reduce(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        self._joining.join()
        self._check()
        try:
            return sum_over_tree(values, self._parent, self._children)
        except OSError as error:
            # A neighbour may only have passed on the end of another, which the watch will name.
            self._watch.has_ended.wait(_NEWS_SECONDS)
            broken = f"Host {self._place.rank} lost a connection: {describe(error)} {RESUME}"
            raise self._watch.end(Ending(error=broken)).as_error() from None

    def _neighbours(self) -> list[Peer]:
        return [peer for peer in (self._parent, *self._children) if peer]

    def _interrupt(self) -> None:
        for peer in self._neighbours():
            peer.interrupt()

    def _join(self) -> None:
        rank, size = self._place.rank, self._place.size
        try:
            if rank:
                self._watch.add(self._call(0, self._place.first, "watch"))
                while not self._watch.addresses:
                    self._pause()
                above = (rank - 1) // 2
                address = self._watch.addresses[above] if above else self._place.first
                self._parent = self._call(above, address, "sum")
                self._parent.set_timeout(None)
            else:
                self._watch.addresses = self._await(range(1, size), "watch")
            self._await(range(2 * rank + 1, min(2 * rank + 3, size)), "sum")
        except Exception as error:
            self.end(Ending.of(error, rank))
        finally:
            self._listener.close()
            self._identity.withdraw()

    def _pause(self) -> None:
        self._watch.has_ended.wait(BEAT_SECONDS)
        self._check()

    def _call(self, rank: int, address: Address, purpose: Purpose) -> Peer:
        greeting = _Greeting(purpose=purpose, address=self.address, release=version("tfx-boost"))
        deadline = time.monotonic() + self._join_seconds
        while True:
            self._identity.publish()
            try:
                with contextlib.ExitStack() as unless_welcome:
                    peer = dial(self._identity, rank, address)
                    unless_welcome.callback(peer.close)
                    peer.send_bytes(greeting.model_dump_json().encode())
                    peer.receive_bytes()
                    unless_welcome.pop_all()
                return peer
            except OSError as error:
                if time.monotonic() > deadline:
                    raise WorkerError(
                        f"It could not join host {rank} at {address} within "
                        f"{self._join_seconds:g} s. The last attempt: {describe(error)}"
                    ) from None
            self._pause()

    def _await(self, ranks: range, purpose: Purpose) -> dict[int, Address]:
        """Let these hosts in, and return where they listen."""
        addresses: dict[int, Address] = {}
        deadline, next_look = time.monotonic() + self._join_seconds, 0.0
        while missing := [rank for rank in ranks if rank not in addresses]:
            self._check()
            if time.monotonic() > deadline:
                raise WorkerError(
                    f"These hosts did not join it within {self._join_seconds:g} s: "
                    f"{', '.join(map(str, missing))}. Each must reach {self.address}, and have "
                    "the same `output`."
                )
            if time.monotonic() > next_look:
                self._identity.publish()
                for rank in missing:
                    self._identity.trust(rank)
                next_look = time.monotonic() + BEAT_SECONDS
            for peer in self._listener.admit(BEAT_SECONDS):
                is_new = peer.rank in ranks and peer.rank not in addresses
                if is_new and (address := self._welcome(peer, purpose)):
                    addresses[peer.rank] = address
                else:
                    peer.close()
        return addresses

    def _welcome(self, peer: Peer, purpose: Purpose) -> Address | None:
        try:
            greeting = _Greeting.model_validate_json(peer.receive_bytes())
            if greeting.purpose != purpose:
                return None
            peer.send_bytes(b"")
        except OSError:
            return None
        if purpose == "watch":
            self._watch.add(peer)
        else:
            peer.set_timeout(None)
            self._children.append(peer)
        if greeting.release != (own := version("tfx-boost")):
            raise ConfigError(f"It has tfx-boost {own}, but host {peer.rank} {greeting.release}.")
        return greeting.address
