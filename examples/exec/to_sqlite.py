"""An exec sink: stores readings in SQLite. A record that comes twice replaces itself."""

import json
import sqlite3
import sys
from pathlib import Path
from typing import Any


def say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def main(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path)
    db.execute("create table if not exists readings (id integer primary key, sensor text, celsius real check (celsius > -273.15))")
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("type") == "flush":
            db.commit()
            say(type="flushed")
        elif "type" not in message:
            try:
                value = message["value"]
                db.execute("replace into readings values (?, ?, ?)", (value["id"], message["key"], value["celsius"]))
            except (KeyError, TypeError, sqlite3.IntegrityError) as error:
                say(type="reject", topic=message["topic"], partition=message["partition"], offset=message["offset"], error=str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
