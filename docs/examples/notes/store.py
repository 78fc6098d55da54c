"""Version 1 keeps a note on each line of a file in the working directory, which is the data directory."""
import json
from pathlib import Path

VERSION = 1
FILE = Path("notes.jsonl")


def add(text):
    with FILE.open("a") as file:
        file.write(json.dumps(text) + "\n")


def notes():
    return [json.loads(line) for line in FILE.read_text().splitlines()] if FILE.exists() else []
