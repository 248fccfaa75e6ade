"""Servers on loopback, and wrk to load them."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx

KEY = "benchmark"
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
LACUNA = str(Path(sys.executable).with_name("lacuna"))

_SCRIPT = """
local requests, at = {}, 0
function init(args)
  for line in io.lines(args[1]) do
    local method, path, body = line:match("(%S+) (%S+) (.*)")
    requests[#requests + 1] = wrk.format(method, path, nil, body ~= "" and body or nil)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("\\n[%f, %f, %f, %d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.status + errors.timeout + errors.read + errors.write + errors.connect))
end
"""


class Call(NamedTuple):
    method: str
    path: str
    body: Any = None  # sent as JSON


class Load(NamedTuple):
    per_second: float
    p50_ms: float
    p99_ms: float

    def __str__(self) -> str:
        return f"{self.per_second:8,.0f}/s   p50 {self.p50_ms:7.2f} ms   p99 {self.p99_ms:7.2f} ms"


def environment(home: Path, **variables: str) -> dict[str, str]:
    keys = {"LACUNA_HOME": str(home), "LACUNA_ADMIN_KEY": KEY}
    return {k: v for k, v in os.environ.items() if not k.startswith("LACUNA_")} | keys | variables


def lacuna(home: Path, *words: object, **variables: str) -> float:
    """Run a command on the store in `home`, and return its seconds."""
    start = time.perf_counter()
    env = environment(home, **variables)
    subprocess.run([LACUNA, *map(str, words)], env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


@contextmanager
def serving(command: Sequence[str], env: Mapping[str, str]) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Run a server that takes --port. Yields its address and process once it answers."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [*command, "--port", str(port)], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    httpx.get(f"{url}/healthz", trust_env=False, timeout=None)
                    break
                time.sleep(0.02)
            else:
                raise SystemExit(f"{command} did not start")
            yield url, server
        finally:
            server.terminate()


def serving_lacuna(home: Path, *options: str, **variables: str):
    return serving([LACUNA, "serve", *options], environment(home, **variables))


def serving_peer(factory: str, **variables: str):
    """A peer's FastAPI application, as "module:function", on the uvicorn settings that Lacuna uses."""
    options = ["--factory", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables  # as implicit asks
    return serving([sys.executable, "-m", "uvicorn", factory, *options], env)


def wrk(url: str, calls: Sequence[Call], *, seconds: int = 5, connections: int = 16) -> Load:
    """Send the calls in turn, over and over. Any error ends the benchmark."""
    with tempfile.TemporaryDirectory() as folder:
        script, lines = Path(folder, "calls.lua"), Path(folder, "calls")
        script.write_text(_SCRIPT)
        lines.write_text(
            "".join(f"{m} {path} {json.dumps(body) if body else ''}\n" for m, path, body in calls)
        )
        headers = [f"--header={name}: {value}" for name, value in HEADERS.items()]
        options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--timeout=30s"]
        output = subprocess.check_output(["wrk", *options, *headers, f"--script={script}", url, "--", lines])
    *figures, errors = json.loads(output.splitlines()[-1])
    if errors:
        raise SystemExit(f"{errors} requests failed, such as {calls[0].method} {calls[0].path}")
    return Load(*figures)
