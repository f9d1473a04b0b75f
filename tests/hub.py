"""A model hub on this machine that publishes one folder, and notes what it is asked."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

COMMIT = "c" * 40


class Hub(HTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.withheld = [], set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def files(self):
        paths = filter(lambda path: path.is_file(), self.folder.rglob("*"))
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        files, file = self.server.files(), self.path.split("/", 5)[-1]
        if "/tree/" in self.path:
            listed = [{"type": "file", "path": f, "size": len(files[f]), "oid": f} for f in files]
            status, body = 200, json.dumps(listed).encode()
        elif file in files and file not in self.server.withheld:
            status, body = 200, files[file]
        else:
            status, body = 404, b""
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
