"""Seeded data whose answer is known: each user likes items of one topic, and titles name the topic."""

import numpy as np
from scipy.sparse import csr_array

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


class Remembering(Monitor):
    """Keeps checkpoints as a job does, and notes the stages."""

    def __init__(self):
        self.stages, self.checkpoints = set(), {}
        self.save, self.load = self.checkpoints.__setitem__, self.checkpoints.get

    def report(self, stage, fraction, **losses):
        assert 0 <= fraction <= 1
        self.stages.add(stage)
