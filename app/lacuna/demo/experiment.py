"""A simulated A/B test of the home page. The lists are real, and the shoppers who click them are made up."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

import numpy as np

from lacuna.demo.trade import Row, Trade
from lacuna.engine import Engine, lists
from lacuna.measuring.arms import Arm, Split
from lacuna.serving.pipeline.run import make_list
from lacuna.store import definitions, measuring
from lacuna_client.types.lists import ListQuery
from lacuna_client.types.measuring import Run

NAME, SCENARIO, DAYS, VISITS = "simulated-home-test", "home", 21, 6
VARIANTS = {"best-sellers": {"share": 0.5, "source": "popular"}, "personal": {"share": 0.5}}
CLICK_FAVOURITE, CLICK_OTHER, BUY = 0.08, 0.01, 0.3


def simulate(engine: Engine, trade: Trade, end: datetime) -> list[Row]:
    """Store the experiment and its counts of lists as of the last few weeks. Returns its events."""
    given = {"scenario": SCENARIO, "variants": VARIANTS, "seed": 1, "started_at": end - timedelta(DAYS)}
    run, rng = Run.model_validate(given), np.random.default_rng(0)
    split, prices = Split(NAME, run), {item["item_id"]: item["attributes"]["price"] for item in trade.items}
    shelves = {item["item_id"]: item["tags"][0] for item in trade.items}
    served, users, events = Counter[tuple[str, Arm]](), defaultdict(set), list[Row]()
    for user_id, favourites in trade.favourites.items():
        arm, liked = split.arm(user_id), Counter(map(shelves.get, favourites)).most_common(2)
        query = lists.query_of(engine, ListQuery(filter="stock > 0", **arm.overrides), "personal", user_id)
        shown = [query.state.items.ids[number] for number in make_list(query).page.numbers.tolist()]
        users[arm].add(user_id)
        for visit in range(VISITS):
            moment = end - timedelta(rng.uniform(0.01, DAYS))
            start = measuring.start_of_ids(moment.date(), arm.code)
            served[start, arm] += 1
            source = {"user_id": user_id, "recommendation_id": f"{start}-{len(events):x}{visit}"}
            for item_id in shown:
                if rng.random() < (CLICK_FAVOURITE if shelves[item_id] in dict(liked) else CLICK_OTHER):
                    event = source | {"item_id": item_id, "timestamp": moment}
                    events.append(event | {"kind": "view"})
                    if rng.random() < BUY:
                        events.append(event | {"kind": "purchase", "quantity": 1, "value": prices[item_id]})

    with engine.db.write() as connection:
        definitions.save(
            connection, measuring.EXPERIMENT, NAME, run.model_dump(mode="json", exclude_unset=True)
        )
        for (start, arm), count in served.items():
            measuring.add_lists(
                connection, measuring.ListCount(start, SCENARIO, NAME, run.seed, arm.variant, count)
            )
        for arm, its_users in users.items():
            measuring.add_users(connection, run.seed, arm.code, its_users, end.timestamp())
    return events
