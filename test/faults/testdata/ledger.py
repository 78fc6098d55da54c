"""Adds a row to SQLite for each POST, and answers with the number of rows and a count that is only in memory. GET lists the rows."""
import os
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

db = sqlite3.connect("ledger.db", isolation_level=None)
db.execute("pragma journal_mode=wal")
db.execute("create table if not exists rows (id)")
added = 0


def rows():
    """Reads as a second program would, through a connection of its own."""
    with closing(sqlite3.connect("ledger.db")) as other:
        return [id for (id,) in other.execute("select id from rows")]


class Ledger(BaseHTTPRequestHandler):
    def answer(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.answer(" ".join(rows()))

    def do_POST(self):
        global added
        db.execute("insert into rows values (?)", [self.path[1:]])
        added += 1
        self.answer(f"{len(rows())} {added}")

    def log_message(self, *_):
        pass


HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Ledger).serve_forever()
