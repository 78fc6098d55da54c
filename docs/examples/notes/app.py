"""One customer's notes. POST / adds the body as a note, and GET / lists them."""
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import store


def setting(name, default):
    # Read each time: the file is written at every wake, and the environment only at a start.
    file = Path(os.environ["ROOST_IDENTITY_DIR"], "env", name)
    return file.read_text() if file.exists() else default


class Notes(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({"version": store.VERSION, "plan": setting("PLAN", "free"), "notes": store.notes()})

    def do_POST(self):
        store.add(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        self.do_GET()

    def answer(self, value):
        body = (json.dumps(value) + "\n").encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Notes).serve_forever()
