"""An exec source: makes up a given number of sensor readings, and resumes where it left off."""

import json
import sys


def main(count: int) -> None:
    start = json.loads(sys.stdin.readline())
    for n in range(int(start["cursor"] or 0), count):
        celsius = -300 if n % 250 == 249 else 15 + n % 10
        record = {"key": f"sensor-{n % 4}", "value": {"id": n, "celsius": celsius}, "cursor": str(n + 1)}
        print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
