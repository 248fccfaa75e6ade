"""Scenarios, reports and experiments."""

import re

from playwright.sync_api import expect

from tests import shop
from tests.dashboard.pages import arrive, card, confirm, go, listed, press, titles


def test_a_scenario_is_edited_beside_previews_that_no_report_counts(page, served):
    page.expected += ["404", "422"]
    counted = served.get("/admin/reports").json()["lists"]
    go(page, "Scenarios")
    page.get_by_role("link", name="New scenario").click()
    preview = card(page, "Preview")
    page.get_by_label("Name").fill("cheap")
    page.get_by_label("Filter").fill("prise < 5")
    expect(preview.get_by_role("alert")).to_contain_text(re.compile("^Filter, at .*Did you mean 'price'"))
    page.get_by_label("Filter").fill("price < :most")
    page.get_by_label("Items on a page").fill("0")
    expect(preview.get_by_role("alert")).to_have_text(
        "Items on a page: it should be greater than or equal to 1."
    )
    page.get_by_label("Items on a page").fill("4")
    page.get_by_label("Pins").fill("book-31")
    expect(preview.get_by_role("alert")).to_contain_text("should be written like")
    page.get_by_label("Pins").fill("book-31: 2")
    page.get_by_label("Caps").fill("brand: 2")
    page.get_by_text("More options").click()
    page.get_by_label("Values", exact=True).fill("most: 5")
    page.reload()
    expect(card(page, "Rules").get_by_role("status")).to_have_text("Not saved")
    press(page, "Save")
    arrive(page, "cheap")
    assert served.get("/admin/scenarios/cheap").json() == {
        "filter": "price < :most",
        "params": {"most": 5},
        "m": 4,
        "pin": [{"item_id": "book-31", "position": 2}],
        "max_per": {"brand": 2},
    }

    saved = {"scenario": "cheap", "preview": True, "user_id": "reader-3"}
    page.get_by_label("User id").fill(" reader-3 ")
    expect(listed(preview)).to_have_text(titles(served.post("/recommendations", json=saved)))
    page.get_by_label("Show").select_option("An item: similar ones")
    page.get_by_label("Item id", exact=True).fill("book-40")
    expect(listed(preview)).to_have_text(titles(served.get("/items/book-40/similar", params=saved)))
    page.get_by_label("Show").select_option("A basket")
    page.get_by_label("Item ids").fill("book-100\nbok-7")
    expect(preview).to_contain_text("No item has the id bok-7")
    basket = served.post("/recommendations", json=saved | {"basket": ["book-100"]})
    expect(listed(preview)).to_have_text(titles(basket))
    assert served.get("/admin/reports").json()["lists"] == counted

    press(page, "Delete")
    confirm(page, "Delete the scenario")
    arrive(page, "Scenarios")
    assert served.get("/admin/scenarios/cheap").status_code == 404


def test_saving_changes_only_what_was_edited_and_never_another_scenario(page, served):
    saved = {"keep_seen": False, "tag": [" two\nlines "], "params": {"code": "007", "ids": [1, 2]}, "m": 3}
    served.put("/admin/scenarios/odd", json=saved).raise_for_status()
    page.goto("/#/scenario?name=odd")
    page.get_by_label("Items on a page").fill("")
    page.get_by_label("Diversity").fill("0.5")
    press(page, "Save")
    expect(card(page, "Rules").get_by_role("status")).to_have_text("Saved")

    page.goto("/#/scenario")
    page.get_by_label("Name").fill("odd")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_have_text("A scenario already has this name.")
    del saved["m"]
    assert served.get("/admin/scenarios/odd").json() == saved | {"diversity": 0.5}


def test_an_experiment_is_started_read_reported_and_ended(page, served):
    served.put("/admin/scenarios/home", json={"m": 3}).raise_for_status()
    page.goto("/#/scenario?name=home")
    page.get_by_role("link", name="Test a change").click()
    page.get_by_label("Name", exact=True).fill("simulated-thrift")
    card(page, "Variant 2").get_by_label("Filter").fill("price < 9")
    card(page, "Variant 2").get_by_label("Share of users").fill("70")
    press(page, "Start the experiment")
    expect(page.get_by_role("alert")).to_have_text("The shares must add up to 100%.")
    card(page, "Variant 2").get_by_label("Share of users").fill("50")
    press(page, "Start the experiment")
    expect(card(page, "Waiting for users")).to_contain_text(re.compile("Simulated.*Running"))

    events = []
    request = {"user_ids": [f"shopper-{n}" for n in range(400)], "scenario": "home"}
    for at, answer in enumerate(served.post("/recommendations", json=request).json()["lists"]):
        if answer["variant"] == "b" or at % 5 == 0:
            event = {key: answer[key] for key in ("user_id", "recommendation_id")}
            event["item_id"] = shop.ids(answer)[0]
            events += [event | {"kind": "view"}, event | {"kind": "purchase", "value": 2}]
    served.post("/feedback", json={"feedback": events}).raise_for_status()
    lift = served.get("/admin/experiments/simulated-thrift").json()["variants"]["b"]["lift"]
    expect(page.get_by_role("heading", name=re.compile("b.* wins"))).to_be_visible()
    shown = card(page, "b").locator(".total").inner_text()
    assert abs(int(shown.strip("%")) - 100 * lift["estimate"]) <= 0.5

    press(page, "Adopt b")
    confirm(page, "Adopt and end")
    expect(card(page, "b")).to_contain_text("Adopted")
    assert served.get("/admin/scenarios/home").json() == {"m": 3, "filter": "price < 9"}

    go(page, "Reports")
    page.get_by_label("Scenario").select_option("home")
    bought = len(events) // 2
    expect(page.locator(".figure .total")).to_have_text(["400", f"{bought}", f"{bought}", f"{2 * bought}.00"])
    expect(card(page, "Clicks").get_by_role("img")).to_have_accessible_name(re.compile(f"at most {bought}$"))
    card(page, "By scenario and variant").get_by_role("link", name="simulated-thrift").first.click()
    press(page, "Delete")
    confirm(page, "Delete the experiment")
    arrive(page, "Experiments")
    assert served.get("/admin/experiments/simulated-thrift").status_code == 404
