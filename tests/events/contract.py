"""What the manual says of events, as plainly as it can be written."""

from collections import Counter
from dataclasses import dataclass, field

FIELDS = ("user_id", "item_id", "kind", "timestamp", "order_id", "event_id", "rating", "quantity")
ARRIVAL = "the time of arrival"


@dataclass
class Stored:
    row: dict
    import_id: int | None = None
    overwrote: "Stored | None" = None


@dataclass
class Contract:
    events: list[Stored] = field(default_factory=list)
    merged: dict[str, str] = field(default_factory=dict)
    items: set[str] = field(default_factory=set)
    deleted: set[str] = field(default_factory=set)

    def rows(self):
        return Counter(tuple(event.row[name] for name in FIELDS) for event in self.events)

    def users(self):
        return {event.row["user_id"] for event in self.events} - {None}

    def seen(self, user_id):
        """A bare impression leaves its item unseen."""
        rows = [event.row for event in self.events if event.row["user_id"] == user_id]
        return {
            row["item_id"]
            for row in rows
            if row["kind"] != "impression" or row["rating"] or (row["quantity"] or 0) < 0
        }

    def add(self, rows, import_id=None):
        """One request or one file. Its rows of one event are merged before they meet what is stored."""
        sent = {}
        for given in rows:
            row = dict.fromkeys(FIELDS) | given
            row["user_id"] = self.merged.get(row["user_id"], row["user_id"])
            row["timestamp"] = row["timestamp"] or (None if import_id else ARRIVAL)
            sent[identity(row)] = after(row, sent.get(identity(row)))
        for row in sent.values():
            if row["item_id"] not in self.deleted:
                self.items.add(row["item_id"])
                self._put(Stored(row, import_id))

    def _put(self, new):
        if new.row["timestamp"] == ARRIVAL and not new.row["event_id"]:  # no two requests share an instant
            if all(event.row != new.row for event in self.events):
                self.events.append(new)
            return
        old = next((event for event in self.events if identity(event.row) == identity(new.row)), None)
        new.row = after(new.row, old and old.row)
        if old and old.row == new.row:
            return
        if old:
            self.events = [event for event in self.events if event is not old]
            new.overwrote = old if new.import_id else None
        self.events.append(new)

    def undo(self, import_id):
        self._strike(lambda event: event.import_id == import_id, put_back=True)

    def merge(self, user_id, visitor_id):
        if (owner := self.merged.get(user_id, user_id)) == visitor_id:
            return
        self.merged = {old: owner if new == visitor_id else new for old, new in self.merged.items()}
        self.merged[visitor_id] = owner
        for event in self.events:
            for version in versions(event):
                if version.row["user_id"] == visitor_id:
                    version.row = version.row | {"user_id": owner}

    def erase(self, **which):
        self._strike(lambda event: which.items() <= event.row.items(), put_back=False)
        if which.keys() == {"user_id"}:
            self.merged = {old: new for old, new in self.merged.items() if new != which["user_id"]}

    def _strike(self, doomed, put_back):
        left = []
        for event in self.events:
            kept = [version for version in versions(event) if not doomed(version)]
            if not put_back:  # nothing from before an erased event comes back
                chain = list(versions(event))
                kept = chain[: next((at for at, version in enumerate(chain) if doomed(version)), None)]
            for later, earlier in zip(kept, [*kept[1:], None], strict=False):
                later.overwrote = earlier
            left += kept[:1]
        self.events = left


def versions(event):
    while event:
        yield event
        event = event.overwrote


def identity(row):
    return row["event_id"] or tuple(row[name] for name in FIELDS[:5])


def after(row, earlier):
    if not earlier or row["event_id"]:
        return row
    return earlier | {name: value for name, value in row.items() if value is not None}
