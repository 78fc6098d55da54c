"""A service that works in the background. POST /NAME?seconds=N starts a job, and GET /NAME says how far it is.

It holds its actor awake for as long as a job runs, and takes unfinished jobs up again when it starts.
"""
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import URLError
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener

jobs = Path(os.environ["ROOST_DATA_DIR"])
direct = build_opener(ProxyHandler({}))


def self_api(action, **fields):
    with direct.open(f"{os.environ['ROOST_SELF_URL']}/{action}", json.dumps(fields).encode()) as reply:
        return json.load(reply)


def hold(name):
    self_api("hold", key=name, **{"for": "1m"})


def store(name, job):
    (jobs / f"{name}.new").write_text(json.dumps(job))
    (jobs / f"{name}.new").replace(jobs / f"{name}.json")


def work(name):
    job = json.loads((jobs / f"{name}.json").read_text())
    while job["done"] < job["seconds"]:
        if job["done"] % 20 == 0:
            try:
                hold(name)
            except URLError:
                pass  # The server is away. The hold lasts for two more tries.
        time.sleep(1)
        job["done"] += 1
        store(name, job)
    self_api("release", key=name)


class Jobs(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        name = url.path.strip("/")
        try:
            seconds = int(parse_qs(url.query).get("seconds", ["10"])[0])
            # Before the answer, since the actor is idle from then on. The self API also checks the name.
            hold(name or "?")
        except (ValueError, URLError) as fault:
            return self.answer(400, str(fault))
        store(name, {"seconds": seconds, "done": 0})
        threading.Thread(target=work, args=[name], daemon=True).start()
        self.answer(202, "started")

    def do_GET(self):
        file = jobs / f"{Path(self.path).name}.json"
        self.answer(*((200, file.read_text()) if file.exists() else (404, "no such job")))

    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


for file in jobs.glob("*.json"):
    job = json.loads(file.read_text())
    if job["done"] < job["seconds"]:
        hold(file.stem)
        threading.Thread(target=work, args=[file.stem], daemon=True).start()
ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Jobs).serve_forever()
