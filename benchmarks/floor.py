"""The lower bound for a write: Flask, and one durable INSERT with nothing checked."""

import os
import sqlite3
import threading

import psycopg
from flask import Flask, request

app = Flask(__name__)
URL = os.environ.get("FLOOR_DATABASE_URL", "")
TABLE = "CREATE TABLE IF NOT EXISTS floor (item text, annotator text, label text, PRIMARY KEY (item, annotator))"

if URL.startswith("postgresql"):
    thread_state = threading.local()  # a connection per thread, so that PostgreSQL can commit for several at once

    def insert_row(row):
        if not hasattr(thread_state, "db"):
            thread_state.db = psycopg.connect(URL, autocommit=True)
        thread_state.db.execute("INSERT INTO floor VALUES (%s, %s, %s)", row)

    with psycopg.connect(URL) as setup:
        setup.execute(TABLE)
else:
    connection, lock = sqlite3.connect("floor.db", isolation_level=None, check_same_thread=False), threading.Lock()
    connection.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; {TABLE}")

    def insert_row(row):
        with lock:
            connection.execute("INSERT INTO floor VALUES (?, ?, ?)", row)


@app.post("/labels")
def write_label():
    insert_row(tuple(request.json["labels"][0].values()))
    return {"created": 1}
