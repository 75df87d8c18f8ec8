"""How the hosts of a job know each other.

Each makes a key that never leaves it, and puts the certificate in a folder that all of them reach.
So reading the folder gives a stranger nothing, and a certificate that an earlier job left there is
harmless, as its key ended with its process. Whoever can write to the folder is trusted.
"""

import contextlib
import datetime
import secrets
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from upath import UPath

from tfx_boost.storage.atomic import read_if_there, remove_files, write_whole


class Identity:
    """This host's TLS contexts, and the certificates that it has read of the others."""

    def __init__(self, folder: UPath, rank: int) -> None:
        self._folder, self._rank = folder, rank
        self._known: dict[int, bytes] = {}
        key, password = Ed25519PrivateKey.generate(), secrets.token_hex().encode()
        certificate, pem = _self_signed(key), serialization.Encoding.PEM
        self._certificate = certificate.public_bytes(serialization.Encoding.DER)
        locked = serialization.BestAvailableEncryption(password)
        self.client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.num_tickets = 0
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # `ssl` loads keys only from files.
            file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked))
            file.write(certificate.public_bytes(pem))
            for context in (self.client, self.server):
                context.minimum_version = ssl.TLSVersion.TLSv1_3
                context.check_hostname = False  # `rank_of` asks for the very certificate.
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_cert_chain(file.name, password=password)

    def publish(self) -> None:
        path = self._folder / _file_name(self._rank)
        if read_if_there(path) != self._certificate:
            # The last host to withdraw removes the folder. The next call makes it again.
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                write_whole(path, self._certificate)

    def withdraw(self) -> None:
        with contextlib.suppress(Exception):  # Each store's client has errors of its own.
            remove_files(self._folder, [_file_name(self._rank)])

    def trust(self, rank: int) -> bool:
        """Read that host's certificate anew. False if it has none yet."""
        certificate = read_if_there(self._folder / _file_name(rank))
        if not certificate:
            return False
        try:
            for context in (self.client, self.server):
                context.load_verify_locations(cadata=certificate)
        except ssl.SSLError:
            return False
        self._known[rank] = certificate
        return True

    def rank_of(self, connection: ssl.SSLSocket) -> int | None:
        shown = connection.getpeercert(binary_form=True)
        return next((rank for rank, known in self._known.items() if known == shown), None)


def _file_name(rank: int) -> str:
    return f"host-{rank}.der"


def _self_signed(key: Ed25519PrivateKey) -> x509.Certificate:
    """It never expires, so the hosts' clocks need not agree."""
    # OpenSSL finds a trusted certificate by its name, which must therefore be unique.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, secrets.token_hex(16))])
    return x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.datetime(1970, 1, 1),
        not_valid_after=datetime.datetime(9999, 12, 31),
    ).sign(key, None)
