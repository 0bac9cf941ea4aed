"""Usage: python3 tests/bench/csv_speed.py [MEGABYTES]

Writes tables of that size, 1000 by default, to the temporary folder, and reads each through
`signal_stats` on the CPU. It prints megabytes for each second of the process's CPU time, and the
most memory that it had.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("PENSTOCK_BIN", Path(__file__).resolve().parents[2] / "build/penstock")
CONFIG = """
sources.table = {type = "samples", uri = "table.csv", settle_s = 0}
pipelines.main = {block = 65536, stages = [{type = "signal_stats"}]}
"""
# Each has its heading, its rows with @ for the whole seconds, and its decimal mark.
FORMS = {
    "points": ("time,x,y,z\n", "@.{:04d},{:.6f},{:.6f},{:.6f}\n", "."),
    "exponents": ("time,x,y,z\n", "@.{:04d},{:.6e},{:.6e},{:.6e}\n", "."),
    "dates": ("time,x,y,z\n", "2026-03-01T@.{:04d}Z,{:.4f},{:.4f},{:.4f}\n", "."),
    "commas": ("time;x;y;z\r\n", "@.{:04d};{:.6f};{:.6f};{:.6f}\r\n", ","),
}


def write(path, heading, row, mark, megabytes):
    """Returns the number of rows, of which each second has 10,000."""
    second = "".join(
        row.format(i, math.sin(i / 7), math.cos(i / 3), 9.81 + math.sin(i)) for i in range(10_000)
    ).replace(".", mark)
    seconds = 0
    with path.open("w", newline="") as file:
        file.write(heading)
        while file.tell() < megabytes * 1e6:
            whole = time.strftime("%H:%M:%S", time.gmtime(seconds)) if "T@" in row else seconds
            file.write(second.replace("@", str(whole)))
            seconds += 1
    return seconds * 10_000


def main():
    megabytes = float(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for name, form in FORMS.items():
        with tempfile.TemporaryDirectory() as folder:
            table, config = Path(folder, "table.csv"), Path(folder, "penstock.toml")
            rows = write(table, *form, megabytes)
            config.write_text(CONFIG)
            command = [BINARY, "run", config, "--listen", "", "--device", "cpu"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                samples = sum(json.loads(line)["data"].get("samples", 0) for line in process.stdout)
                _, status, usage = os.wait4(process.pid, 0)
            if status != 0 or samples != rows:
                sys.exit(f"{name}: it read {samples} of {rows} rows")
            speed = table.stat().st_size / 1e6 / (usage.ru_utime + usage.ru_stime)
            print(f"{name}: {speed:.0f} MB/s a core, {usage.ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
