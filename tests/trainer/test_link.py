"""The link between hosts, each of which is a thread here, on loopback."""

import contextlib
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_boost.errors import DataError, TfxBoostError
from tfx_boost.runtime.processes import WorkerError, is_lasting
from tfx_boost.storage.location import locate
from tfx_boost.trainer.distributed import connections, link, watch
from tfx_boost.trainer.distributed.connections import Address, Peer, dial
from tfx_boost.trainer.distributed.identity import Identity
from tfx_boost.trainer.distributed.joining import follow
from tfx_boost.trainer.distributed.link import Link, Place
from tfx_boost.trainer.distributed.summing import PIECE
from tfx_boost.trainer.distributed.watch import Ending

ANY_PORT = Address("127.0.0.1", 0)
ONE = np.ones(1, np.int64)


def host(folder, rank, size, first=ANY_PORT, seconds=60):
    return Link(Place(rank, size, ANY_PORT, first), locate(str(folder)), seconds)


@contextlib.contextmanager
def linked(folder, size, first=None):
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(first or host(folder, 0, size))]
        for rank in range(1, size):
            links.append(stack.enter_context(host(folder, rank, size, links[0].address)))
        assert not any(it.is_joining(60) for it in links)
        yield links


def on_each(links, work):
    """Each one's result or error."""

    def run(one):
        try:
            return work(one)
        except TfxBoostError as error:
            one.end(Ending.of(error, one.cluster.rank))
            return error

    with ThreadPoolExecutor(len(links)) as pool:
        return list(pool.map(run, links))


def assert_all_count(links):
    assert on_each(links, lambda it: it.cluster.count(1)) == [len(links)] * len(links)


@pytest.fixture(scope="module")
def six(tmp_path_factory):
    with linked(tmp_path_factory.mktemp("hosts"), 6) as links:
        yield links


@given(st.sampled_from([(0,), (1,), (3, 5), (PIECE,), (2, PIECE), (40, PIECE + 1)]), st.integers(0))
def test_every_host_gets_numpys_sum(six, shape, seed):
    arrays = np.random.default_rng(seed).integers(-(2**63), 2**63, (6, *shape))
    for total in on_each(six, lambda it: it.cluster.reduce(arrays[it.cluster.rank].T)):
        assert np.array_equal(total, arrays.sum(axis=0).T)


@given(st.binary())
def test_every_host_gets_the_first_ones_message(six, message):
    said = on_each(six, lambda it: it.cluster.broadcast(b"" if it.cluster.rank else message))
    assert said == [message] * 6


def test_none_of_32_hosts_sends_more_than_three_times_the_array(tmp_path, monkeypatch):
    values, sent, send = np.ones(3 * PIECE, np.int64), [], Peer.send
    monkeypatch.setattr(
        Peer, "send", lambda to, it: sent.append((to.rank, len(it))) or send(to, it)
    )
    with linked(tmp_path, 32) as links:
        assert all((it == 32).all() for it in on_each(links, lambda it: it.cluster.reduce(values)))
    # Each connection carries as much in one direction as in the other.
    assert np.bincount(*np.transpose(sent)).max() == 3 * len(values)


def test_once_joined_no_port_is_open_and_no_file_is_left(tmp_path):
    with linked(tmp_path / "hosts", 3) as links:
        assert not list(tmp_path.rglob("*.*"))
        for one in links:
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(one.address)


def test_hosts_meet_in_a_bucket(s3, bucket):
    with linked(f"{bucket}/hosts", 3) as links:
        assert_all_count(links)
    assert not s3.find(bucket)


def test_what_earlier_jobs_left_in_the_folder_does_no_harm(tmp_path):
    for rank in range(2):
        Identity(locate(str(tmp_path)), rank).publish()
    assert not any(b"PRIVATE" in path.read_bytes() for path in tmp_path.iterdir())
    (tmp_path / "host-2.der").write_bytes(b"cut sho")
    with linked(tmp_path, 3) as links:
        assert_all_count(links)


def test_callers_that_are_not_of_the_job_get_nothing_and_hold_up_nobody(tmp_path):
    first = host(tmp_path, 0, 2)
    with contextlib.ExitStack() as stack:
        for index in range(connections._MOST_HANDSHAKES + 10):
            stalled = stack.enter_context(socket.create_connection(first.address))
            stalled.sendall([b"", b"\x16\x03\x01", b"GET / HTTP/1.1\r\n\r\n"][index % 3])

        nameless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        nameless.check_hostname, nameless.verify_mode = False, ssl.CERT_NONE
        caller = stack.enter_context(nameless.wrap_socket(socket.create_connection(first.address)))
        with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
            caller.recv(1)

        # It can read the folder, but not write to it.
        reader = dial(Identity(locate(str(tmp_path)), 1), 0, first.address)
        with contextlib.closing(reader), pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
            reader.receive_bytes()

        with linked(tmp_path, 2, first) as links:
            assert_all_count(links)


def test_a_host_takes_no_work_from_another_jobs_first_host(tmp_path):
    Identity(locate(str(tmp_path / "ours")), 0).publish()
    with (
        host(tmp_path / "theirs", 0, 2) as theirs,
        host(tmp_path / "ours", 1, 2, theirs.address, seconds=0.5) as ours,
        pytest.raises(WorkerError, match=r"could not join host 0.*CERTIFICATE_VERIFY_FAILED"),
    ):
        follow(ours)


def test_the_hosts_that_never_came_are_named(tmp_path):
    with host(tmp_path, 0, 4, seconds=3) as first, host(tmp_path, 2, 4, first.address) as other:
        for error in on_each([first, other], lambda it: it.cluster.count(1)):
            assert "did not join it within 3 s: 1, 3." in str(error)


def test_hosts_of_two_releases_are_refused(tmp_path, monkeypatch):
    releases = iter("12")
    monkeypatch.setattr(link, "version", lambda _: next(releases))
    with linked(tmp_path, 2) as links:
        for error in on_each(links, lambda it: it.cluster.count(1)):
            assert "has tfx-boost 2, but host 1 1" in str(error)


def test_one_hosts_error_is_that_of_all(tmp_path):
    def work(one):
        if one.cluster.rank == 3:
            raise DataError("The weight is missing.")
        return one.cluster.count(1)

    with linked(tmp_path, 5) as links:
        errors = on_each(links, work)
    del errors[3]
    assert {str(error) for error in errors} == {"Host 3 failed: The weight is missing."}
    assert all(map(is_lasting, errors))


@pytest.mark.parametrize("lengths", [(1, 2), (PIECE, 2 * PIECE), (PIECE + 1, PIECE)])
def test_sums_of_two_lengths_end_the_job(tmp_path, lengths):
    with linked(tmp_path, 2) as links:
        errors = on_each(links, lambda it: it.cluster.reduce(ONE.repeat(lengths[it.cluster.rank])))
    assert all("out of step" in str(error) for error in errors)


def test_a_silent_host_ends_the_others_but_a_busy_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "SILENT_SECONDS", 2)
    with linked(tmp_path, 3) as links:
        assert not links[0]._watch.has_ended.wait(3)
        assert_all_count(links)
        hush = links[2]._watch.has_ended
        monkeypatch.setattr(hush, "wait", lambda _, wait=hush.wait: wait(30))
        for error in on_each(links[:2], lambda it: it.cluster.count(1)):
            assert "host 2 was silent for 2 s" in str(error)


def test_the_others_get_the_first_hosts_exit_code(tmp_path):
    with linked(tmp_path, 4) as links:
        links[0].end(Ending(exit_code=3))
        assert on_each(links[1:], follow) == [3] * 3
