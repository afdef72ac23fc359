import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

TOKEN = "s3cr3t-t0ken"


@pytest.fixture(autouse=True)
def no_notifications(monkeypatch):
    monkeypatch.delenv("SWANWICK_NOTIFY", raising=False)


@pytest.fixture
def inbox(monkeypatch, no_notifications):
    """A loopback server that notifications go to. It keeps `messages` while its `status` is 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.messages.append(f"{message['title']}\n{message['message']}")
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.status, server.token = [], 200, TOKEN
        monkeypatch.setenv("SWANWICK_NOTIFY", f"json://127.0.0.1:{server.server_port}/{TOKEN}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
