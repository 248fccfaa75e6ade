"""Signing in, Back and reloading, small screens, and a server that is slow or gone."""

import re
import signal

from playwright.sync_api import expect

from tests import shop
from tests.dashboard.pages import (
    arrive,
    card,
    choose_file,
    go,
    hold,
    listed,
    look_up,
    press,
    sign_in,
    visit,
)

VARIANTS = {
    "a": {"share": 0.5},
    "b": {"share": 0.5, "filter": "price < 9 AND brand <> 'Press 1' OR price > 20"},
}


def test_only_the_admin_key_signs_in_and_only_its_tab_keeps_it(browser, served):
    with visit(browser, served) as page:
        page.expected += ["401", "403"]
        expect(page.get_by_role("note")).to_contain_text("This is a simulated shop")
        sign_in(page, "wrong")
        expect(page.get_by_role("alert")).to_contain_text("not one of this server's keys")
        sign_in(page, shop.KEYS["read_key"])
        expect(page.get_by_role("alert")).to_contain_text("not the admin key")
        sign_in(page)
        expect(card(page, "Health")).to_contain_text("Healthy")
        assert page.context.storage_state() == {"cookies": [], "origins": []}

        press(page, "Sign out")
        page.reload()
        expect(page.get_by_label("Admin key")).to_be_focused()


def test_back_and_reload_keep_pages_scroll_and_typing_but_no_confirmation(page, served):
    go(page, "Items")
    press(page, "Show more")
    last = page.locator(".tiles a").nth(47)
    last.scroll_into_view_if_needed()
    last.click()
    expect(card(page, "Details")).to_be_visible()
    for again in (page.go_back, page.reload):
        again()
        expect(last).to_be_in_viewport()

    go(page, "Imputation")
    press(page, "Add a pair")
    page.get_by_label("Item id").nth(2).fill("book-99")
    go(page, "Users")
    for again in (page.go_back, page.reload):
        again()
        expect(page.get_by_label("Item id").nth(2)).to_have_value("book-99")

    served.put("/admin/scenarios/kept", json={}).raise_for_status()
    page.goto("/#/scenario?name=kept")
    press(page, "Delete")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert served.get("/admin/scenarios/kept").is_success


def test_a_slow_answer_never_shows_under_a_later_question(page, served):
    shop.like(served, "slow", "book-1")
    shop.like(served, "quick", "book-7", order_id="quick-order")
    go(page, "Users")
    held = hold(page, re.compile("/users/slow/recommendations"))
    look_up(page, "User id", "slow")
    slow = held()
    look_up(page, "User id", "quick")
    expect(card(page, "History")).to_contain_text("quick-order")
    slow.continue_()
    arrive(page, "Users")
    expect(card(page, "History")).to_contain_text("quick-order")

    page.goto("/#/scenario")
    arrive(page, "New scenario")
    held = hold(page, "**/recommendations")
    page.get_by_label("Items on a page").fill("7")
    slow = held()
    page.get_by_label("Items on a page").fill("2")
    expect(listed(page)).to_have_count(2)
    with page.expect_request_finished():
        slow.continue_()
    expect(listed(page)).to_have_count(2)


def test_the_overview_says_when_the_server_hangs_and_keeps_the_focus_while_it_updates(page, served):
    link = page.get_by_role("link", name="All versions").first
    link.focus()
    shop.like(served, "newcomer", "book-1")
    expect(page.locator(".counts dd").nth(1)).to_have_text(f"{served.get('/admin/status').json()['users']:,}")
    expect(link).to_be_focused()

    served.process.send_signal(signal.SIGSTOP)
    try:
        expect(card(page, "Health")).to_contain_text("Not answering")
        page.clock.install()
        page.get_by_role("navigation").get_by_role("link", name="Scenarios").click()
        expect(page.locator("main")).to_have_attribute("aria-busy", "true")
        page.clock.fast_forward(15_000)
        expect(page.get_by_role("alert")).to_have_text("The server is not answering.")
    finally:
        served.process.send_signal(signal.SIGCONT)
    press(page, "Try again")
    arrive(page, "Scenarios")


def test_a_server_that_is_gone_is_blamed_and_not_the_file(page):
    page.expected.append("ERR_INTERNET_DISCONNECTED")
    go(page, "Import")
    choose_file(page, ["user_id,item_id", "ann,book-1"])
    page.get_by_role("radio", name="Feedback").check()
    page.context.set_offline(True)
    press(page, "Check the file")
    expect(page.locator("form").get_by_role("alert")).to_have_text("The server cannot be reached.")
    page.get_by_role("link", name="Versions").click()
    arrive(page, "This page did not load")
    page.context.set_offline(False)
    press(page, "Try again")
    expect(card(page, "Recommender versions")).to_contain_text("Active")


def test_every_view_fits_a_phone(page, served):
    served.put("/admin/scenarios/narrow", json={"filter": VARIANTS["b"]["filter"]}).raise_for_status()
    served.put("/admin/experiments/fit", json={"scenario": "narrow", "variants": VARIANTS}).raise_for_status()
    served.get("/users/reader-1/recommendations?scenario=narrow").raise_for_status()
    page.set_viewport_size({"width": 320, "height": 640})
    views = page.get_by_role("navigation").get_by_role("link").evaluate_all("links => links.map(a => a.hash)")
    inner = [
        "scenario?name=narrow",
        "experiment?name=fit",
        "new-experiment",
        "users?id=reader-1",
        "item?id=book-1",
    ]
    for view in [*views[1:], *(f"#/{address}" for address in inner), "#/"]:
        before = page.get_by_role("heading", level=1).inner_text()
        page.goto(f"/{view}")
        arrive(page, re.compile(f"^(?!{before}$|This page)"))
        assert page.evaluate("() => document.documentElement.scrollWidth") == 320, view
