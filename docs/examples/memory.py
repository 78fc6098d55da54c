"""A counter that exists only in RAM. POST adds one, and any request returns the count.

In a sandbox it needs no code to save or load: a suspend takes its memory.
"""
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

count = 0


class Counter(BaseHTTPRequestHandler):
    def do_GET(self):
        # Read each time, since this memory may have become a fork's.
        name = Path(os.environ["ROOST_IDENTITY_DIR"], "actor").read_text()
        body = f"{name} has counted to {count}\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        global count
        count += 1
        self.do_GET()


HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Counter).serve_forever()
