"""Fixed places, counted across pages, for items that pass the filters."""

import numpy as np

from lacuna.serving.pipeline.rules.page import Page


def place(page: Page) -> None:
    query, pins = page.query, sorted(page.query.options.pin, key=lambda pin: pin.position)
    if not pins:
        return
    numbers = query.state.items.ids.numbers(pin.item_id for pin in pins)
    barred = np.concatenate([query.excluded, page.progress.served])
    due = (numbers >= 0) & query.allowed[numbers] & ~np.isin(numbers, barred)
    page.look_up(numbers[due])
    ranked = page.top(len(pins), query.among(numbers[due]))
    scores = dict(zip(ranked.numbers.tolist(), ranked.scores.tolist(), strict=True))
    for at in np.flatnonzero(due).tolist():
        number, wanted = numbers.item(at), pins[at].position - 1 - page.progress.listed
        spot = next((free for free in page.free if free >= wanted), None)
        score = scores.get(number, 0.0)  # a search need not match its pins
        if spot is None or not page.offer(spot, number, score):
            page.waiting.append((number, score))


def place_the_rest(page: Page) -> None:
    """Pins past the end of a list close it."""
    ended = not page.more
    for number, score in page.waiting:
        if not (ended and page.free and page.offer(page.free[0], number, score)):
            page.more = True
