"""Random rules, pages and live changes on every kind of list, held to a plain scan of all items."""

import random
from collections import Counter
from itertools import combinations
from urllib.parse import urlencode

from lacuna_client.types.lists import ListQuery
from tests import shop
from tests.rules.random_rules import Oracle, RandomRules
from tests.shop import ids

SUBJECT, USER, IDLE, BUYER = "book-7", "reader-1", "reader-2", "ann"
ROUTES = {
    "personal": f"/users/{USER}/recommendations?",
    "stored": f"/users/{IDLE}/recommendations?",
    "popular": "/users/nobody/recommendations?",
    "trending": f"/trending?user_id={USER}&",
    "again": f"/users/{BUYER}/again?",
    "together": f"/items/{SUBJECT}/together?user_id={USER}&",
    "similar": f"/items/{SUBJECT}/similar?",
    "search": "/search?q=the+piano+mug&",
}
ONE_STAGE = {"similar", "search"}  # whose order of two items depends on no other


class Shop:
    """The service, beside plain records of what it should hold."""

    def __init__(self, client, seed):
        self.client, self.random = client, random.Random(seed)
        self.draw, self.oracle, self.items = RandomRules(self.random), Oracle(), {}
        books = client.get("/items?limit=1000").json()["items"]
        self.post([book | {"attributes": self.draw.item("")["attributes"]} for book in books])
        shop.like(client, BUYER, *self.random.sample(list(self.items), 60))
        self.seen = {
            user: {event["item_id"] for event in client.get(f"/users/{user}").json()["feedback"]}
            for user in (USER, IDLE, BUYER)
        }

    def post(self, items):
        items = [
            {name: item.get(name) for name in ("item_id", "title", "tags", "attributes")} for item in items
        ]
        self.client.post(
            "/items", json={"items": [item | {"hidden": False} for item in items]}
        ).raise_for_status()
        for item in items:
            self.items[item["item_id"]] = item
            self.oracle.put(item)

    def change(self, favourites):
        item_id = self.random.choice(favourites or list(self.items))
        action = self.random.choice(["restock", "restock", "add", "hide", "like"])
        if action == "add":
            self.post([self.draw.item(f"new-{self.random.randrange(20)}")])
        elif action == "like":
            shop.like(self.client, USER, item_id)
            self.seen[USER].add(item_id)
        elif action == "hide" and item_id != SUBJECT:
            self.client.patch(f"/items/{item_id}", json={"hidden": True}).raise_for_status()
            self.items.pop(item_id, None)
        elif item := self.items.get(item_id):
            fresh = self.draw.item("")["attributes"]
            patch = {name: fresh.get(name) for name in ("stock", "price", "brand")}
            self.client.patch(f"/items/{item_id}", json={"attributes": patch}).raise_for_status()
            item["attributes"] |= patch
            self.oracle.put(item)

    def options(self, route):
        draw, about_item, chance = self.draw, SUBJECT in ROUTES[route], self.random.random
        pins = zip(self.random.sample(list(self.items), 2), self.random.sample(range(1, 30), 2), strict=True)
        options = {
            "filter": draw.condition(1, about_item),
            "boost": draw.boost(0, about_item),
            "max_per": {self.random.choice(["brand", "countries", "stock"]): self.random.randint(1, 4)},
            "pin": [{"item_id": id_, "position": at} for id_, at in pins],
            "exclude": self.random.sample(list(self.items), 5),
            "diversity": 0.5,
            "explore": 0.3,
        }
        shares = {"filter": 0.8, "diversity": 0.15, "explore": 0.15}
        chosen = {name: value for name, value in options.items() if chance() < shares.get(name, 0.35)}
        return chosen | {"m": self.random.choice([3, 10, 25, 60]), "params": draw.params()}

    def eligible(self, route, options):
        passes = self.oracle.values(f"({options.get('filter', 'true')}) IS TRUE", options["params"], SUBJECT)
        barred = {*options.get("exclude", ()), *[SUBJECT] * (SUBJECT in ROUTES[route])}
        barred.update(*(self.seen[user] for user in (USER, IDLE) if user in ROUTES[route]))
        pool = self.plain_order(route) if route == "search" else self.items
        pool = {
            *(self.seen[BUYER] if route == "again" else pool),
            *(p["item_id"] for p in options.get("pin", ())),
        }
        return {item_id for item_id in pool & self.items.keys() if passes[item_id] and item_id not in barred}

    def plain_order(self, route):
        return ids(self.client.get(f"{ROUTES[route]}m=1000"))

    def get(self, route, options):
        query = urlencode(list(ListQuery(**options).to_query()))
        return self.client.get(f"{ROUTES[route]}{query}").raise_for_status().json()

    def values(self, item_id, name):
        value = self.items[item_id]["attributes"].get(name)
        return value if isinstance(value, list) else [value] * (value is not None)


def check_page(world, options, page, left, listed):
    assert len(set(page)) == len(page) <= options["m"] and set(page) <= left
    waiting = left - set(page)
    for name, most in options.get("max_per", {}).items():
        counts = Counter(value for item_id in page for value in world.values(item_id, name))
        assert max(counts.values(), default=0) <= most
        waiting = {id_ for id_ in waiting if all(counts[value] < most for value in world.values(id_, name))}
    if not ("max_per" in options and options.get("pin")):  # a pin may wait for its place on a later page
        assert len(page) == options["m"] or not waiting
    if "max_per" not in options:
        for pin in options.get("pin", ()):
            if pin["item_id"] in left and 0 < (place := pin["position"] - listed) <= len(page) - 2:
                assert pin["item_id"] in page[place - 1 : place + 1]  # an overdue pin may come first


def check_order(world, route, options, page, left):
    """No item comes after one that it beats both without rules and in its boost."""
    rank = {item_id: place for place, item_id in enumerate(world.plain_order(route))}
    factors = world.oracle.values(f"COALESCE({options.get('boost', 1)}, 1)", options["params"], SUBJECT)
    pairs = [*combinations(page, 2), *((first, later) for first in page for later in left - set(page))]
    for first, later in pairs:
        assert not (factors[later] >= factors[first] > 0 and rank[later] < rank[first])


def check_random_pages(client, seed):
    world, pages = Shop(client, seed), 0
    for route in list(ROUTES) * 6:
        options, served = world.options(route), []
        if saved := world.random.random() < 0.25:
            client.put("/admin/scenarios/saved", json=options).raise_for_status()
        asked = {"scenario": "saved"} if saved else options
        for _ in range(5):
            answer, left = world.get(route, asked), world.eligible(route, options) - set(served)
            page = ids(answer)
            check_page(world, options, page, left, len(served))
            if route in ONE_STAGE and not any(map(options.get, ("pin", "max_per", "diversity", "explore"))):
                check_order(world, route, options, page, left)
            assert bool(answer["next_cursor"]) == bool(left - set(page)), (route, options)
            served, pages = served + page, pages + 1
            if not answer["next_cursor"]:
                break
            asked = asked | {"cursor": answer["next_cursor"]}
            world.change(sorted(left) if world.random.random() < 0.7 else None)
    assert pages > 100


def test_every_page_holds_exactly_what_a_plain_scan_allows(bookshop):
    check_random_pages(bookshop, seed=0)
