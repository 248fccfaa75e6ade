"""Random items and rules, and SQLite to say what those rules mean."""

import json
import re
import sqlite3

BRANDS = ["Acme", "Zed", "acme", "O'Neil", "Ünï"]
COUNTRIES = ["DE", "FR", "US"]
TAGS = ["red", "new", "big"]
_FIELDS = ("price", "stock", "brand", "maker", "sale", "countries")


class RandomRules:
    def __init__(self, random):
        self.random = random

    def item(self, item_id):
        choice = self.random.choice
        attributes = {
            "price": self.random.randrange(80) / 4,
            "stock": self.random.randrange(-1, 4),
            "brand": choice(BRANDS),
            "maker": choice(BRANDS),
            "sale": choice([True, False]),
            "countries": self._some(COUNTRIES),
        }
        return {
            "item_id": item_id,
            "title": f"{choice(['Blue', 'blue', 'Tin'])} {choice(['mug', 'cup'])}",
            "tags": self._some(TAGS),
            "attributes": {name: value for name, value in attributes.items() if self.random.random() < 0.85},
        }

    def params(self):
        return {"most": self.random.choice([2, 10.5]), "brand": self.random.choice(BRANDS[:2])}

    def boost(self, depth, subject=True):
        condition, number = self.condition(depth, subject), self.number(depth, subject)
        return self.random.choice(
            [f"CASE WHEN {condition} THEN 3 ELSE 0.5 END", f"1 + ABS({number})", "stock"]
        )

    def condition(self, depth, subject=True):
        choice = self.random.choice
        if depth and self.random.random() < 0.6:
            a, b = self.condition(depth - 1, subject), self.condition(depth - 1, subject)
            return choice(
                [f"{a} AND {b}", f"{a} OR {b}", f"NOT ({a})", f"({a}) AND NOT ({b})", f"({a}) IS NULL"]
            )
        x, y, z = (self.number(min(depth, 1), subject) for _ in range(3))
        s, t, no = self._text(subject), self._text(subject), choice(["", "NOT "])
        return choice(
            [
                f"{x} {choice(['<', '<=', '>', '>=', '=', '<>'])} {y}",
                f"{x} {no}BETWEEN {y} AND {z}",
                f"{x} {no}IN ({y}, 2, 3)",
                f"{s} {choice(['=', '!=', 'IS DISTINCT FROM', 'IS NOT DISTINCT FROM'])} {t}",
                f"{s} {no}IN ('Zed', {t})",
                f"{choice([x, s, 'countries'])} IS {no}NULL",
                f"sale{choice(['', ' = true', ' IS FALSE', ' IS NOT TRUE'])}",
                f"'{choice(COUNTRIES)}' {no}IN {choice(['countries', 'item.countries'][: 1 + subject])}",
                f"'{choice(TAGS)}' {no}IN tags",
                f"{choice(['title', 'brand'])} {no}LIKE '{choice(['%u_', 'Blue%', '%e', '_n_'])}'",
            ]
        )

    def number(self, depth, subject=True):
        choice = self.random.choice
        if not depth or self.random.random() < 0.6:
            return choice(
                ["price", "price", "stock", "stock", "2", "-1", "7.25", ":most", "NULL", "item.price"][
                    : 9 + subject
                ]
            )
        a, b = self.number(depth - 1, subject), self.number(depth - 1, subject)
        return choice(
            [
                f"({a} {choice('+-*')} {b})",
                f"({a} * 1.0 / {b})",
                f"COALESCE({a}, {b})",
                f"CASE WHEN {self.condition(0, subject)} THEN {a} END",
                f"CASE brand WHEN 'Zed' THEN {a} WHEN maker THEN 1 ELSE {b} END",
            ]
        )

    def _text(self, subject):
        texts = [
            "brand",
            "brand",
            "maker",
            "'Acme'",
            "'O''Neil'",
            ":brand",
            "COALESCE(brand, 'Zed')",
            "item.brand",
        ]
        return self.random.choice(texts[: 7 + subject])

    def _some(self, values):
        return self.random.sample(values, self.random.randrange(len(values)))


class Oracle:
    def __init__(self):
        self._db = sqlite3.connect(":memory:")
        self._db.execute("PRAGMA case_sensitive_like = ON")
        self._db.execute(f"CREATE TABLE items (id PRIMARY KEY, title, tags, {', '.join(_FIELDS)})")
        self._db.create_function("has", 2, lambda members, value: members and value in json.loads(members))
        self._order = {}

    def put(self, item):
        values = [item["item_id"], item["title"], item["tags"], *map(item["attributes"].get, _FIELDS)]
        row = [json.dumps(value) if isinstance(value, list) else value for value in values]
        self._db.execute(f"REPLACE INTO items VALUES ({', '.join('?' * len(row))})", row)
        self._order[item["item_id"]] = None

    def values(self, expression, params, subject=None):
        """The expression's value for each item, in the order of their first arrival."""
        sql = re.sub(r"('\w+') (NOT )?IN ([\w.]+)", r"(\2has(\3, \1))", expression)
        sql = re.sub(r"item\.(\w+)", r"(SELECT \1 FROM items WHERE id = :subject)", sql)
        found = dict(self._db.execute(f"SELECT id, {sql} FROM items", params | {"subject": subject}))
        return {item_id: found[item_id] for item_id in self._order}
