"""Seeded data whose answer is known: each user likes items of one topic, and titles name the topic."""

import tempfile
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from typer.testing import CliRunner

from lacuna.cli.main import cli
from lacuna.models.events import EventLog
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.training.monitor import Monitor

TOPICS = 6


def title(topic, rng):
    return " ".join(
        "abcdef"[topic] + letter * 2 for letter in rng.choice(list("klmnopqrst"), 4, replace=False)
    )


def interactions(strengths, titles=None, timestamps=np.nan):
    strengths = csr_array(strengths, dtype=np.float32)
    users, items = strengths.shape
    catalogue = Catalogue(titles or [""] * items, [""] * items, [()] * items)
    ids = (Vocabulary.of(f"{kind}{n}" for n in range(count)) for kind, count in (("u", users), ("i", items)))
    log = EventLog.of(*strengths.tocoo().coords, strengths=strengths.data, timestamps=timestamps)
    return Interactions(*ids, catalogue, log)


def topical(users=180, items=120, likes=8, seed=0, text=True):
    """User u and item i share a topic when u % TOPICS == i % TOPICS."""
    rng = np.random.default_rng(seed)
    titles = [title(item % TOPICS, rng) for item in range(items)]
    strengths = np.zeros((users, items))
    for user in range(users):
        strengths[user, rng.choice(np.arange(user % TOPICS, items, TOPICS), likes, replace=False)] = 1
    return interactions(strengths, titles if text else None)


def shopping(users=600, items=120, visits=8, seed=0):
    """A dated log. Each visit takes a user's staple, and the next item of their topic."""
    rng = np.random.default_rng(seed)
    staples = rng.integers(items, size=users)
    walks = (staples[:, None] + TOPICS * np.arange(1, visits + 1)) % items
    times = 1.7e9 + 86_400 * np.sort(rng.uniform(0, 100, (users, visits)))
    taken = np.stack([np.broadcast_to(staples[:, None], walks.shape), walks], axis=2)
    log = EventLog.of(np.arange(users).repeat(2 * visits), taken.ravel(), timestamps=times.repeat(2))
    return replace(topical(users, items, seed=seed), log=log)


def store(db, data):
    """Add the data's items, and its events with their times."""
    log, items = data.log, list(data.items)
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame({"item_id": items, "title": data.catalogue.titles}).write_csv(f"{folder}/items.csv")
        events = {"user_id": pl.Series(list(data.users))[log.users], "item_id": pl.Series(items)[log.items]}
        times = pl.Series(log.timestamps, nan_to_null=True).cast(pl.Int64)
        pl.DataFrame(events | {"timestamp": times}).write_csv(f"{folder}/feedback.csv")
        for entity in ("items", "feedback"):
            command(db, "import", entity, f"{folder}/{entity}.csv")


def command(db, *words):
    """Run a command in this process, and give what it prints."""
    result = CliRunner().invoke(
        cli, list(map(str, words)), env=db.settings.environment(), catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


class Remembering(Monitor):
    """Keeps checkpoints as a job does, and notes the stages."""

    def __init__(self):
        self.stages, self.checkpoints = set(), {}
        self.save, self.load = self.checkpoints.__setitem__, self.checkpoints.get

    def report(self, stage, fraction, **losses):
        assert 0 <= fraction <= 1
        self.stages.add(stage)
