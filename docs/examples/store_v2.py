"""Version 2 of notes/store.py keeps the notes in SQLite, and takes over the file of version 1."""
import json
import sqlite3
from pathlib import Path

VERSION = 2
db = sqlite3.connect("notes.db", isolation_level=None, check_same_thread=False)
db.execute("create table if not exists notes (text)")


def add(text):
    db.execute("insert into notes values (?)", [text])


def notes():
    return [text for (text,) in db.execute("select text from notes order by rowid")]


# If this fails halfway, the actor goes on from the snapshot that was taken before.
old = Path("notes.jsonl")
if old.exists():
    for line in old.read_text().splitlines():
        add(json.loads(line))
    old.unlink()
