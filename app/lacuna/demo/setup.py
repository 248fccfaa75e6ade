"""Filling and training the demo's store, as a shop would with its own."""

from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime

from lacuna.demo import experiment
from lacuna.demo.trade import trade
from lacuna.engine import Engine
from lacuna.library import Library
from lacuna.settings import Settings
from lacuna.store.database import Database
from lacuna_client.errors import JobFailed
from lacuna_client.operations.lists import Options

SCENARIOS: dict[str, Options] = {
    "home": {"filter": "stock > 0", "max_per": {"brand": 4}, "explore": 0.1},
    "product": {"filter": "stock > 0 AND price <= item.price * 2", "m": 6},
    "basket": {"filter": "stock > 0", "boost": "CASE WHEN margin > 0.3 THEN 1.5 ELSE 1 END", "m": 4},
    "email": {"filter": "stock > 5 AND price < :most", "params": {"most": 25}, "seen_kinds": ["purchase"]},
}


def set_up(settings: Settings, say: Callable[[str], object]) -> None:
    """Each step can be repeated, so a start that was cut short is finished by the next."""
    with Library(settings) as shop:
        if (run := shop.experiments().get(experiment.NAME)) and run.ended_at:
            return
        end = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        shop.add_items((simulated := trade(end)).items)
        if not shop.status().feedback:
            shop.add_feedback(simulated.events)
        for name, options in SCENARIOS.items():
            shop.put_scenario(name, **options)

        say("Training the demo's models…")
        imputer = shop.start_training("imputer")
        try:
            shop.train("recommender")
        except JobFailed as error:
            say(f"{error}\nTraining without an encoder, so search will match words but not meanings.")
            with Library(settings.model_copy(update={"encoder": "none"})) as offline:
                offline.train("recommender")
        shop.wait(imputer.id)

        if not run:
            with closing(Engine(Database(settings))) as engine:
                shop.add_feedback(experiment.simulate(engine, simulated, end))
        shop.adopt_variant(experiment.NAME, "personal")
