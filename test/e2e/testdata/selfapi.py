"""The program of the tests of the self API. It passes /self/PATH on to that, and has a count in RAM and one on disk."""
import http.client
import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

url = urlsplit(os.environ["ROOST_SELF_URL"])
disk = Path(os.environ["ROOST_DATA_DIR"], "count")
ram = 0


def self_api(method, path, body, headers):
    connection = http.client.HTTPConnection(url.netloc)
    connection.request(method, url.path + path, body, headers)
    reply = connection.getresponse()
    return reply.status, reply.read()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        global ram
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/self/"):
            headers = {name: value for name, value in self.headers.items() if name == "Authorization"}
            headers["Roost-Caller"] = headers["Roost-Actor"] = "default/forged"
            return self.answer(*self_api(self.command, self.path[len("/self"):], body, headers))
        if self.path == "/stream":
            self.answer(200, b"before\n")
            while ram == 0:
                time.sleep(0.02)
            return self.wfile.write(b"after\n")
        stored = int(disk.read_text()) if disk.exists() else 0
        if self.path == "/count":
            ram, stored = ram + 1, stored + 1
            disk.write_text(str(stored))
        callers = [value for name, value in self.headers.items() if name.lower().endswith("caller")]
        self.answer(200, json.dumps(dict(
            ram=ram, disk=stored, path=self.path, body=body.decode(), callers=",".join(callers), url=url.geturl(),
            authorization=self.headers.get("Authorization", ""), atStart=at_start)).encode())

    do_POST = do_GET

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


at_start = self_api("POST", "/token?audience=start", b"", dict())[0]
ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
