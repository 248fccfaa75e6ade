"""Versions, and what a change of version does to open pages."""

import re

from playwright.sync_api import expect

from tests.dashboard.pages import card, confirm, go, listed, press, publish_copy
from tests.servers import eventually


def entry(page, version):
    return page.get_by_role("listitem").filter(has_text=f"Version {version} ·")


def test_versions_follow_the_server_and_a_rollback_reaches_only_the_one_named(page, served):
    page.expected.append("409")
    first = served.get("/readyz").json()["recommender"]
    go(page, "Versions")
    second = publish_copy(served.db)
    expect(entry(page, second)).to_contain_text("Active")
    expect(card(page, "Quality on held-out data").get_by_role("figure").first).to_contain_text(
        re.compile(f"is better.*Version {second}.*Popularity.*Version .*Popularity")
    )

    press(page, "Roll back")
    third = publish_copy(served.db)
    confirm(page, f"Roll back to version {first}")
    expect(page.get_by_role("alert").first).to_contain_text(f"would activate version {second}, not {first}")
    expect(entry(page, third)).to_contain_text("Active")

    broken = publish_copy(served.db, blob="lost")
    expect(entry(page, broken)).to_contain_text("Cannot be loaded")
    expect(entry(page, third)).to_contain_text("Serving for now")
    press(page, "Roll back")
    confirm(page, f"Roll back to version {third}")
    expect(entry(page, third)).to_contain_text("Active")


def test_a_list_whose_cursor_has_expired_starts_again(page, served):
    page.expected.append("410")
    page.goto("/#/users?id=reader-5")
    recommended = card(page, "Recommendations")
    press(recommended, "Show more")
    expect(listed(recommended)).to_have_count(16)
    version = publish_copy(served.db)
    eventually(lambda: served.get("/readyz").json()["recommender"] == version)
    press(recommended, "Show more")
    expect(recommended.get_by_role("alert")).to_have_text("This list has changed since its first page.")
    press(recommended, "Start again")
    expect(listed(recommended)).to_have_count(8)
