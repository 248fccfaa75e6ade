"""A generated catalogue whose titles follow a small grammar, and whose readers keep to one topic."""

import numpy as np

from lacuna.models.events import EventLog
from lacuna.models.recommender.data import Catalogue, Interactions
from lacuna.models.vocabulary import Vocabulary
from lacuna_workers.training.recommender.train import RecommenderConfig, train

UNTITLED = 12
TOPICS = [
    (["distant", "bright", "NASA", "frozen", "x-ray"], ["comets", "planets", "moons", "galaxies", "quasars"]),
    (["spicy", "baked", "Italian", "sweet", "stir-fried"], ["noodles", "pies", "soups", "salads", "curries"]),
    (["wild", "tame", "Arctic", "shy", "long-eared"], ["foxes", "owls", "hares", "wolves", "badgers"]),
]
FORMS = [
    "A guide to {} {} and {}",
    "The history of {} {}: notes on {}",
    "Why {} {} matter more than {}",
    "Drawing {} {} (with {})",
]


def topic_of(title):
    """The one topic whose nouns a title has, or None."""
    found = [n for n, (_, nouns) in enumerate(TOPICS) if any(noun in title.lower() for noun in nouns)]
    return found[0] if len(found) == 1 else None


def catalogue(titles, descriptions=None):
    return Catalogue(titles, descriptions or [""] * len(titles), [()] * len(titles))


def interactions(items=240, users=120, likes=6, untitled=0, unread=0):
    """Item j is of topic j % 3, as is user j. The first items are untitled and the last have no reader."""
    rng = np.random.default_rng(0)
    titles = []
    for item in range(items):
        adjectives, nouns = TOPICS[item % 3]
        titles.append(rng.choice(FORMS).format(rng.choice(adjectives), *rng.choice(nouns, 2, replace=False)))
    titles[:untitled] = [""] * untitled
    strengths = np.zeros((users, items), np.float32)
    for user in range(users):
        strengths[user, rng.choice(np.arange(user % 3, items - unread, 3), likes, replace=False)] = 1
    strengths[np.arange(untitled), np.arange(untitled)] = 1
    return with_feedback(catalogue(titles), strengths)


def with_feedback(texts, strengths):
    users, items = (Vocabulary.of(map(str, range(size))) for size in strengths.shape)
    cells = strengths.nonzero()
    return Interactions(users, items, texts, EventLog.of(*cells, strengths=strengths[cells]))


def train_without_encoder(data, preset="default"):
    return train(data, RecommenderConfig(preset=preset, encoder=None, tuning_seconds=0))
