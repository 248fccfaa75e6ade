"""Items, users, search, ratings and titles."""

import re

import pytest
from playwright.sync_api import expect

from tests import shop
from tests.dashboard.pages import arrive, card, go, listed, look_up, press, titles

MARKUP = '<img src=x onerror="alert(1)"><b>Bold</b> & co'


def test_an_item_is_found_among_the_trending_and_shows_its_lists(page, served):
    go(page, "Items")
    expect(page.locator(".tiles li")).to_have_count(24)
    page.get_by_role("link", name="Trending").click()
    trending = served.get("/trending", params={"m": 24, "preview": True})
    expect(listed(page)).to_have_text(titles(trending))

    listed(page).first.click()
    item = f"/items/{shop.ids(trending)[0]}"
    for title, route in [("Bought together", "together"), ("Similar items", "similar")]:
        answer = served.get(f"{item}/{route}", params={"m": 6, "preview": True})
        expect(listed(card(page, title))).to_have_text(titles(answer))
        expect(card(page, title)).to_contain_text("Scores put a list in order")
    users = served.get(f"{item}/audience", params={"m": 24}).json()["users"]
    expect(card(page, "Audience").get_by_role("link")).to_have_text([user["user_id"] for user in users])


def test_a_picture_is_loaded_only_from_an_allowed_site(page, served, picture_host):
    page.expected.append(picture_host)
    other = picture_host.replace("127.0.0.1", "localhost")
    items = [
        {"item_id": "near", "attributes": {"Image Src": f"{picture_host}/icon.svg"}},
        {"item_id": "far", "attributes": {"Image Src": f"{other}/icon.svg"}},
    ]
    served.post("/items", json={"items": items}).raise_for_status()
    page.goto("/#/item?id=near")
    expect(card(page, "Details").locator("img")).to_have_js_property("naturalHeight", 150)
    page.goto("/#/item?id=far")
    expect(card(page, "Details")).to_contain_text(f"add {other} to LACUNA_IMAGE_ORIGINS")
    expect(card(page, "Details").locator("img")).to_have_count(0)
    assert f"img-src 'self' {picture_host};" in served.get("/").headers["Content-Security-Policy"]


def test_a_users_events_are_a_timeline_in_which_a_bare_date_keeps_its_day(page, served):
    shop.like(served, "tim", "book-1", kind="view", timestamp="2024-03-05")
    shop.like(served, "tim", "book-2", "book-3", order_id="A7", value=9.5, timestamp="2024-03-09T20:30:00Z")
    go(page, "Users")
    look_up(page, "User id", "\ttim ")
    history = card(page, "History")
    expect(history.get_by_role("heading", level=3)).to_have_text(["Mar 9, 2024", "Mar 5, 2024"])
    first = history.get_by_role("listitem").first
    expect(first).to_contain_text(re.compile(r"12:30\sPM · order A7 · value 9\.50Purchase"))


def test_a_mistyped_id_is_flagged(page):
    page.expected.append("404")
    go(page, "Users")
    look_up(page, "User id", "raeder-1")
    expect(page.get_by_text("No user has the id raeder-1")).to_be_visible()
    page.goto("/#/search?q=comets&user_id=raeder-2")
    expect(page.get_by_text("No user has the id raeder-2")).to_be_visible()
    go(page, "Items")
    look_up(page, "Item id", "bok-1")
    expect(page.get_by_text("No item has the id bok-1")).to_be_visible()

    go(page, "Imputation")
    page.get_by_label("User id").first.fill("raeder-1")
    page.get_by_label("Item id").last.fill("bok-1")
    press(page, "Estimate")
    expect(card(page, "Ratings").get_by_role("listitem")).to_contain_text(
        [re.compile("no ratings by this user.*An average"), "No item has this id"]
    )


def test_search_ratings_and_titles_are_the_servers(page, served):
    found = served.get("/search", params={"q": "cooking", "m": 20, "preview": True})
    go(page, "Search")
    expect(page.get_by_text("has no text encoder")).to_be_visible()
    look_up(page, "Words", "cooking")
    press(page, "Show more")
    expect(listed(page)).to_have_text(titles(found))

    pair = {"user_id": "reader-2", "item_id": "book-7"}
    [estimate] = served.post("/impute", json={"pairs": [pair]}).json()["ratings"]
    go(page, "Imputation")
    page.get_by_label("User id").first.fill(pair["user_id"])
    page.get_by_label("Item id").first.fill(pair["item_id"])
    press(page, "Estimate")
    shown = card(page, "Ratings").locator("li strong").first.inner_text()
    assert float(shown) == pytest.approx(estimate["rating"], abs=0.006)

    go(page, "Titles")
    for title, label, route, request in [
        ("Generate", "Description", "generate", {"description": "A book about comets"}),
        ("Fill in the blanks", "Title with blanks", "fill", {"title": "The Art of _"}),
    ]:
        written = served.post(f"/titles/{route}", json=request).json()["titles"]
        page.get_by_label(label).fill(*request.values())
        press(page, route.title())
        expect(card(page, title).locator("li bdi")).to_have_text([found["title"] for found in written])


def test_markup_in_the_data_shows_as_text(page, served):
    item = {"item_id": MARKUP, "title": MARKUP, "description": MARKUP, "tags": [MARKUP]}
    served.post("/items", json={"items": [item | {"attributes": {MARKUP: 1}}]}).raise_for_status()
    shop.like(served, MARKUP, MARKUP)

    go(page, "Users")
    look_up(page, "User id", MARKUP)
    card(page, "History").get_by_role("link", name=MARKUP).click()
    arrive(page, MARKUP)
    expect(card(page, "Details").get_by_text(MARKUP)).to_have_count(3)
    assert page.locator("main :is(img, b)").count() == 0

    page.expected.append("TrustedHTML")  # the policy would stop a slip, too
    assert page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch { return 'refused' } }")
