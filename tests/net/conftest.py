"""HTTP servers on the loopback address, and an environment in which nothing else is asked or cached."""

import os
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    ranges: bool = True
    stop_at: int | None = None  # how much of the body is sent before the connection is dropped
    wait: threading.Event | None = None  # which it waits for at that point


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        replies = self.server.replies.get(f"{self.command} {self.path}") or self.server.replies.get(self.path)
        reply = self.server.otherwise if not replies else replies.pop(0) if len(replies) > 1 else replies[0]
        status, body, headers = reply.status, reply.body, reply.headers
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        unchanged = self.headers.get("If-Range") in (None, headers.get("ETag"))
        if status == 200 and wanted and reply.ranges and unchanged:
            start = int(wanted[1])
            headers = headers | {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            status, body = 206 if start < len(body) else 416, body[start:]
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: reply.stop_at])
            if reply.wait:
                reply.wait.wait()

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`replies` has a list for each path, or "METHOD path". They are given in turn, and the last is repeated."""

    Reply = Reply

    def __init__(self, context=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if context else 'http'}://127.0.0.1:{self.server_port}"
        self.replies, self.requests, self.otherwise = {}, [], Reply(status=404)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def serve(self, path, *replies):
        self.replies[path] = [Reply(reply) if isinstance(reply, bytes) else reply for reply in replies]
        return self.url + path

    def sent(self, header, method="GET"):
        return [headers.get(header) for command, _, headers in self.requests if command == method]


@pytest.fixture
def start_server():
    servers = []
    yield lambda *arguments: servers.append(Server(*arguments)) or servers[-1]
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture(autouse=True)
def isolated(server, tmp_path, monkeypatch):
    for name in list(os.environ):
        if re.match(r"HF_|HUGGING|.*_proxy$", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.chdir(tmp_path)
