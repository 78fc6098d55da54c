"""A program with state in memory, in SQLite and in an open file. Each route is a function below."""
import os
import random
import sqlite3
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

identity = Path(os.environ["ROOST_IDENTITY_DIR"])
seed = random.random()
print("started with", seed, flush=True)
count, db, held = 0, None, None
first_name = (identity / "actor").read_text() if "--read-name" in sys.argv else None


def add():
    global count
    count += 1
    return count


def born():
    return seed


def name():
    return first_name


def connect(mode, path="a.db"):
    global db
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("pragma journal_mode=" + mode)
    db.execute("create table if not exists rows (n)")
    return rows()


def insert(n="1"):
    for _ in range(int(n)):
        db.execute("insert into rows values (1)")
    return rows()


def rows():
    return db.execute("select count(*) from rows").fetchone()[0]


def second():
    """Reads through a connection of its own."""
    other = sqlite3.connect("a.db")
    found = other.execute("select count(*) from rows").fetchone()[0]
    other.close()
    return found


def hold(path):
    global held
    held = open(path, "ab", buffering=0)
    return os.fstat(held.fileno()).st_ino


def write(text):
    held.write(text.encode())
    os.fsync(held.fileno())
    return os.fstat(held.fileno()).st_ino


def close():
    held.close()


def link(old, new):
    os.link(old, new)


def unlink(path):
    os.unlink(path)


def inode(path):
    return os.stat(path).st_ino


def read(path):
    return Path(path).read_text()


def grow(mib):
    global ballast
    ballast = b"x" * (int(mib) << 20)
    return len(ballast) >> 20


def flood():
    """Writes about as fast as a disk would take it."""
    with open("flood", "ab", buffering=0) as file:
        while True:
            file.write(b"x" * 131072)
            time.sleep(0.001)


def crash():
    os._exit(3)


def watch():
    """Notes each uid that this memory goes on under, without being asked."""
    checkpoint, own = open(identity / "checkpoint"), (identity / "uid").read_text()

    def wait(checkpoint, own):
        while True:
            checkpoint.read()
            checkpoint, now = open(identity / "checkpoint"), (identity / "uid").read_text()
            if now != own:
                own = now
                print("a copy, as", own, flush=True)

    threading.Thread(target=wait, args=(checkpoint, own), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        try:
            body = str(globals()[url.path[1:]](**dict(parse_qsl(url.query))))
        except Exception as error:
            body = f"error: {error}"
        self.send_response(200)
        self.send_header("Set-Cookie", "id=1; Domain=localhost")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
