"""Makes `lacuna.db.xz` and `answers.json.xz` with release 0.1.0 (b2149b5), through its commands and routes.

python tests/released/make.py PATH/TO/THAT/RELEASE/bin/lacuna
"""

import json
import lzma
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import httpx

HERE = Path(__file__).parent
PORT = 8719
SHELVES = {
    "music": ["Jazz Piano", "Blues Guitar", "Choral Singing"],
    "space": ["Comets", "Black Holes", "Moon Landings"],
    "food": ["Sourdough", "Street Food", "Crème Brûlée"],
}
FORMS = ["The Art of {}", "{} for Beginners", "A Short History of {}", "Notes on {}"]
AWKWARD = ["007", "7", "1e5", "NA", "null", "Ab", "aB", "größe-42", "a b", "box/12"]
USERS = ["u1", "u2", "u3", "late", "007", "box%2F12"]
RECORDS = [
    *(f"/{rows}?limit=1000" for rows in ("items", "users", "feedback")),
    *(f"/users/{user}" for user in USERS),
    *(f"/admin/{path}" for path in ("status", "jobs", "models", "models/2/compare/3")),
]
COMMANDS = """
import json, typer
from app.cli.main import cli

def walk(command, words):
    yield " ".join(words), [name for one in command.params for name in one.opts if name[0] == "-"]
    for word, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, [*words, word])

print(json.dumps(dict(walk(typer.main.get_command(cli), []))))
"""


def books():
    subjects = [(shelf, subject, form) for shelf, its in SHELVES.items() for subject in its for form in FORMS]
    ids = [f"b{number}" for number in range(1, len(subjects) - len(AWKWARD) + 1)] + AWKWARD
    return [
        {
            "item_id": item_id,
            "title": form.format(subject),
            "description": f"A {shelf} book about {subject.lower()}.",
            "tags": [shelf, "starter"] if "Beginners" in form else [shelf],
            "attributes": {"price": 5 + number % 9, "size": {"pages": 100 + number}},
        }
        for number, (item_id, (shelf, subject, form)) in enumerate(zip(ids, subjects, strict=True))
    ]


def feedback(users, items, rng):
    """Each reader favours a shelf. Some rows are dated, and some have a kind or a weight for a rating."""
    for user_id in users:
        shelf = rng.choice(list(SHELVES))
        for item in sorted(items, key=lambda item: rng.random() - 0.5 * (shelf in item["tags"]))[:11]:
            row = {"user_id": user_id, "item_id": item["item_id"]}
            if rng.random() < 0.6:
                row["timestamp"] = 1_700_000_000 + rng.randrange(10**7)
            stars = rng.choice([4, 5, 5] if shelf in item["tags"] else [1, 2, 3])
            others = [
                {"kind": "view"},
                {"kind": "purchase"},
                {"kind": "play", "weight": 7},
                {"kind": "dislike"},
            ]
            yield row | ({"rating": stars} if rng.random() < 0.8 else rng.choice(others))


def questions():
    for user in USERS:
        yield f"/users/{user}/recommendations?explain=true", None
        yield f"/users/{user}/similar?m=5", None
    for options in ("tag=music&tag=food", "all_tags=space&all_tags=starter", "not_tag=music&attributes=true"):
        yield f"/users/u4/recommendations?{options}&exclude=b1", None
    yield "/users/u5/recommendations?diversity=0.5&m=5", None
    yield "/users/stranger/recommendations", None
    for item in ("b1", "b14", "new", *AWKWARD):
        yield f"/items/{quote(item, safe='')}/similar?m=5", None
    yield "/items/b2/similar?user_id=u1", None
    yield "/search?q=jazz+piano&m=4", None
    yield "/recommendations", {"history": ["b7", {"item_id": "b14", "rating": 1}]}
    yield "/recommendations", {"user_id": "u6", "text": "black holes"}
    yield "/recommendations", {"user_ids": ["u7", "u8"], "candidates": ["b1", "b15", "NA", "007"]}
    pairs = [
        {"user_id": u, "item_id": i} for u in ("u1", "late", "stranger") for i in ("b1", "b20", "7", "new")
    ]
    yield "/impute", {"pairs": pairs}
    yield "/impute", {"pairs": [{"item_id": "b8"}], "ratings": [{"item_id": "b7", "rating": 5}]}
    for subject in ({"item_id": "b7"}, {"item_ids": ["b13", "b14"]}, {"user_id": "u1"}):
        yield "/titles/generate", subject | {"n": 3}
    yield "/titles/fill", {"title": "The Art of _", "n": 3}


def fill(api):
    def post(path, **body):
        return api.post(path, **body).raise_for_status()

    def job(path, **body):
        address = post(path, **body).headers["Location"]
        while not (found := api.get(address, params={"report": True}).json())["finished_at"]:
            time.sleep(0.5)
        assert found["state"] == "succeeded", found

    rng, items = random.Random(0), books()
    post("/items", json={"items": items})
    post("/feedback", json={"feedback": [*feedback([*(f"u{n}" for n in range(50)), *AWKWARD], items, rng)]})
    job("/admin/import?entity=feedback&skip_bad=true", content="user,item,rating\nu1,b3,5\nu2,b4,4\nu3,,2\n")
    job("/admin/retrain", json={"model": "recommender"})
    job("/admin/retrain", json={"model": "imputer"})
    post("/feedback", json={"feedback": [*feedback(["u50", "u51", "gone"], items, rng)]})
    job("/admin/retrain", json={"model": "imputer"})  # a second recommender would double the file
    post(f"/admin/models/{api.get('/admin/models').json()['versions'][0]['id']}/activate")
    job("/impute/table", content="a,b\n" + "".join(f"{n},{2 * n if n % 7 else ''}\n" for n in range(30)))
    # What no model has seen.
    post("/items", json={"items": [{"item_id": "new", "title": "Jazz Guitar", "tags": ["music"]}]})
    post("/feedback", json={"feedback": [*feedback(["late"], items, rng)]})
    api.patch("/items/b5", json={"hidden": True}).raise_for_status()
    api.delete("/items/b26").raise_for_status()
    api.delete("/users/gone").raise_for_status()


def main(lacuna, home):
    env = os.environ | {"LACUNA_HOME": home, "LACUNA_ENCODER": "none", "LACUNA_ADMIN_KEY": "key"}
    server = subprocess.Popen([lacuna, "serve", "--port", str(PORT)], env=env, cwd=home)
    headers = {"Authorization": "Bearer key"}
    api = httpx.Client(base_url=f"http://127.0.0.1:{PORT}", headers=headers, timeout=600, trust_env=False)
    try:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                api.get("/readyz")
                break
            time.sleep(0.5)
        fill(api)
        time.sleep(3)  # for the new item's text to be placed
        answers = [
            (path, body, api.request("POST" if body else "GET", path, json=body).raise_for_status().json())
            for path, body in questions()
        ]
        records = [(path, None, api.get(path).raise_for_status().json()) for path in RECORDS]
        table = next(job["id"] for job in api.get("/admin/jobs").json()["jobs"] if job["kind"] == "table")
        files = {path: api.get(path).text for path in ("/admin/jobs/1/rejects", f"/impute/table/{table}")}
        schema = api.get("/openapi.json").json()
    finally:
        server.terminate()
        server.wait()
    with closing(sqlite3.connect(Path(home, "lacuna.db"))) as store:
        store.execute("VACUUM INTO ?", [f"{home}/copy.db"])
    (HERE / "lacuna.db.xz").write_bytes(lzma.compress(Path(home, "copy.db").read_bytes()))
    commands = json.loads(
        subprocess.check_output([Path(lacuna).with_name("python"), "-c", COMMANDS], cwd=home)
    )
    recorded = {
        "answers": answers,
        "records": records,
        "files": files,
        "openapi": schema,
        "commands": commands,
    }
    (HERE / "answers.json.xz").write_bytes(lzma.compress(json.dumps(recorded).encode()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], folder)
