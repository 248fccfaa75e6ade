"""From an empty store to recommendations, on PostgreSQL with Celery."""

import re

from playwright.sync_api import expect

from lacuna.settings import Settings
from tests import shop
from tests.dashboard.pages import card, choose_file, go, listed, outcome, signed_in, start
from tests.servers import Redis

SHELVES = {"tea": range(6), "jazz": range(6, 12)}
ITEMS = [f"{n},All about {shelf} {n}" for shelf, numbers in SHELVES.items() for n in numbers]
LIKES = [
    f"{shelf}/{fan},{n}"
    for shelf, numbers in SHELVES.items()
    for fan in range(12)
    for n in numbers
    if n % 6 != fan % 6
]


def store(page, entity, rows):
    choose_file(page, rows, name=f"{entity}.csv")
    page.get_by_role("radio", name=entity).check()
    assert "Nothing is stored yet" in outcome(start(page, "Check the file"))
    return outcome(start(page, "Import these rows"))


def test_an_operator_goes_from_files_to_recommendations(browser, postgresql, tmp_path):
    with Redis() as redis:
        urls = {"database_url": postgresql.new_schema(), "redis_url": redis.url}
        settings = Settings(home=tmp_path, encoder="none", **urls, **shop.KEYS)
        with (
            shop.server(settings) as client,
            shop.process(settings, "worker", OMP_NUM_THREADS="1"),
            signed_in(browser, client) as page,
        ):
            expect(card(page, "Health")).to_contain_text(re.compile("PostgreSQL.*Celery"))
            expect(page.get_by_role("note")).to_be_hidden()  # which labels the demo
            for view in ("Scenarios", "Reports", "Experiments", "Items", "Users", "Training", "Versions"):
                go(page, view)
                expect(page.locator(".empty")).to_be_visible()

            go(page, "Overview")
            card(page, "Get started").get_by_role("link", name="Import feedback").click()
            assert "Added or changed 120 rows" in store(page, "Feedback", ["User ID,sku", *LIKES])
            assert "Added or changed 12 rows" in store(page, "Items", ["sku,name", *ITEMS])
            page.goto("/#/search?q=jazz")
            expect(page.get_by_text("ids and words only")).to_be_visible()
            expect(listed(page)).to_have_count(6)

            go(page, "Overview")
            expect(page.locator(".counts dd")).to_have_text(["12", "24", "120"])
            card(page, "Get started").get_by_role("link", name="Train the recommender").click()
            training = start(page, "Start training")
            assert re.search("(?s)activated version 1.*Errors should fall", outcome(training))
            expect(training.get_by_role("img").first).to_have_accessible_name(re.compile(r"from \S+ to \S+"))

            go(page, "Users")
            page.get_by_role("link", name="tea/0", exact=True).click()
            expect(card(page, "History").get_by_role("listitem")).to_have_count(5)
            best = card(page, "Recommendations").get_by_role("listitem").first
            expect(best).to_contain_text(re.compile("All about tea 0.*Because of All about tea"))
