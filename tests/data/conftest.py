"""A local server, which is all that these tests download from."""

import hashlib
import http.server
import io
import tarfile
import threading

import pytest


class Server(http.server.HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.files, self.requests, self.cuts_short = {}, [], False

    def offer(self, name, content, algorithm="md5"):
        """Serves `content`, and returns its checksum. A dict of files is served as a compressed tar file."""
        if isinstance(content, dict):
            buffer = io.BytesIO()
            with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
                for path, data in content.items():
                    member = tarfile.TarInfo(path)
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
            content = buffer.getvalue()
        self.files[name] = content
        return hashlib.new(algorithm, content).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (content := self.server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if self.server.cuts_short else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    for library in ("pooch", "tqdm"):
        pytest.importorskip(library, reason=f"downloads need {library}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.005,), daemon=True).start()
        yield running
        running.shutdown()
