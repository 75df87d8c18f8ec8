"""Heartbeats between the first host and each other, which also say how the job has ended."""

import threading
from collections.abc import Callable

from pydantic import BaseModel

from tfx_boost.errors import TfxBoostError, describe
from tfx_boost.runtime.processes import WorkerError, is_lasting
from tfx_boost.trainer.distributed.connections import Address, Peer

BEAT_SECONDS = 0.25
SILENT_SECONDS = 60
RESUME = "Run again to resume from the last checkpoint."


class Ending(BaseModel):
    exit_code: int = 1
    error: str | None = None
    is_lasting: bool = False

    @classmethod
    def of(cls, error: BaseException, rank: int) -> "Ending":
        return cls(error=f"Host {rank} failed: {describe(error)}", is_lasting=is_lasting(error))

    def as_error(self) -> TfxBoostError:
        kind = TfxBoostError if self.is_lasting else WorkerError
        return kind(self.error or "The first host has ended the job.")


class _Beat(BaseModel):
    ending: Ending | None
    addresses: dict[int, Address]


class Watch:
    """The first ending that any host meets becomes that of all."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self.ending: Ending | None = None
        self.has_ended = threading.Event()
        self.addresses: dict[int, Address] = {}
        """Where each host listens. The first host sets them, and the others then learn them."""
        self._on_end, self._lock = on_end, threading.Lock()
        self._threads: list[threading.Thread] = []

    def add(self, peer: Peer) -> None:
        peer.set_timeout(SILENT_SECONDS)
        self._threads.append(threading.Thread(target=self._beat, args=(peer,), daemon=True))
        self._threads[-1].start()

    def end(self, ending: Ending) -> Ending:
        """Returns the ending that counts."""
        with self._lock:
            self.ending = self.ending or ending
        self.has_ended.set()
        self._on_end()
        return self.ending

    def wait_until_told(self, seconds: float) -> None:
        for thread in self._threads:
            thread.join(seconds)

    def _beat(self, peer: Peer) -> None:
        """Each end sends one beat and reads one, so neither closes with a beat unread."""
        try:
            told: dict[int, Address] = {}
            while True:
                own = _Beat(ending=self.ending, addresses={} if told else self.addresses)
                peer.send_bytes(own.model_dump_json().encode())
                theirs = _Beat.model_validate_json(peer.receive_bytes())
                self.addresses = self.addresses or theirs.addresses
                told = told or own.addresses or theirs.addresses
                if ending := own.ending or theirs.ending:
                    break
                self.has_ended.wait(BEAT_SECONDS)
        except (OSError, ValueError) as error:
            is_silent = isinstance(error, TimeoutError)
            what = f"was silent for {SILENT_SECONDS} s" if is_silent else "is gone"
            ending = Ending(error=f"Training stopped, because host {peer.rank} {what}. {RESUME}")
        peer.close()
        self.end(ending)
