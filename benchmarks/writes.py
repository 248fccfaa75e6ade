"""Writes over HTTP, one request after another, beside another installation's, such as the last release.

    python -m benchmarks.writes OTHER/bin/lacuna [--postgresql URL]

Both stores start with 100,000 events of 2,500 users, and one more user who has 100,000 alone. Neither has a
model, which would add the solving of each user's taste. CPU time is the server's, from Linux's /proc.
"""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import httpx
import numpy as np
import polars as pl

from benchmarks.importing import LACUNA, arguments, empty_store, shop_log
from lacuna.files.writing import write

ROWS, KEY = 100_000, "benchmark-key-for-loopback"

Request = tuple[str, str, dict[str, Any]]


class Server(NamedTuple):
    client: httpx.Client
    pid: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def spend(self, requests: list[Request]) -> tuple[float, float]:
        start, cpu_start = time.perf_counter(), self.cpu_seconds()
        for method, path, body in requests:
            self.client.request(method, path, json=body).raise_for_status()
        return time.perf_counter() - start, self.cpu_seconds() - cpu_start


@contextmanager
def serving(lacuna: Path, events: Path, database: str | None) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        empty_store(lacuna, database) as environment,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        environment |= {"LACUNA_ADMIN_KEY": KEY}
        client.headers["Authorization"] = f"Bearer {KEY}"
        subprocess.run(
            [lacuna, "import", "feedback", events], env=environment, check=True, capture_output=True
        )
        command = [str(lacuna), "serve", "--port", str(port), "--workers", "1"]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as child:
            try:
                while child.poll() is None:
                    with suppress(httpx.TransportError):
                        if client.get("/readyz").is_success:
                            break
                    time.sleep(0.2)
                yield Server(client, child.pid)
            finally:
                child.terminate()


def events(count: int, user_id: str | None = None) -> Callable[[Random], Request]:
    def row(rng: Random) -> dict[str, str]:
        user = user_id or f"u{rng.randrange(ROWS // 40)}"
        return {"user_id": user, "item_id": f"i{rng.randrange(10_000)}", "kind": "view"}

    return lambda rng: ("POST", "/feedback", {"feedback": [row(rng) for _ in range(count)]})


def stock(rng: Random) -> Request:
    return "PATCH", f"/items/i{rng.randrange(1_000)}", {"attributes": {"stock": rng.randrange(10**6)}}


CASES = {
    "1 event": (events(1), 300),
    "100 events": (events(100), 50),
    "1 event of the large user": (events(1, "large"), 150),
    "a patch of stock": (stock, 200),
}


def main() -> None:
    options, rng = arguments(__doc__).parse_args(), Random(0)
    [log] = shop_log(ROWS)
    large = log.with_columns(user_id=pl.lit("large"), item_id=pl.format("i{}", pl.int_range(ROWS)))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        write(path := Path(folder, "log.csv"), [log, large])
        servers = [
            stack.enter_context(serving(one, path, options.postgresql)) for one in (LACUNA, options.other)
        ]
        for name, (request, count) in CASES.items():
            rounds = [[request(rng) for _ in range(count)] for _ in range(options.repeats)]
            costs = [[server.spend(requests) for server in servers] for requests in rounds]
            ours, other = 1000 * np.median(costs, axis=0) / count
            rate, cpu_rate = other / ours
            print(
                f"{name}: {ours[0]:.2f} ms against {other[0]:.2f} ({rate:.2f}x); "
                f"{ours[1]:.2f} CPU-ms against {other[1]:.2f} ({cpu_rate:.2f}x)",
                flush=True,
            )


if __name__ == "__main__":
    main()
