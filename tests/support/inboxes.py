"""A real HTTP server and a real SMTP server on loopback, which keep the messages they get."""

import contextlib
import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer

TOKEN = "s3cr3t-t0ken"


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "hang" in self.path:
            self.server.closing.wait()
            return
        if "fail" not in self.path:
            self.server.messages.append(message)
        self.send_response(500 if "fail" in self.path else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class _Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 loopback\r\n")
        for line in self.rfile:
            if line[:4].upper() == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(
                    email.message_from_bytes(content, policy=email.policy.default)
                )
            self.wfile.write(b"221 bye\r\n" if line[:4].upper() == b"QUIT" else b"250 ok\r\n")


@contextlib.contextmanager
def _serving(kind, handler, address):
    with kind(("127.0.0.1", 0), handler) as server:
        server.messages, server.closing = [], threading.Event()
        server.address = address.format(port=server.server_address[1])
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def webhook():
    """With `/fail` after its `address` it answers 500, and with `/hang` never."""
    return _serving(ThreadingHTTPServer, _Webhook, f"json://127.0.0.1:{{port}}/{TOKEN}")


def mail_server():
    address = "mailto://127.0.0.1:{port}?smtp=127.0.0.1&from=ml@example.com&to=team@example.com"
    return _serving(ThreadingTCPServer, _Smtp, address)


def taken(server):
    """The messages since the last call."""
    messages, server.messages = server.messages, []
    return messages
