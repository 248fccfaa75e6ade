"""Imports, tables and the jobs that run them."""

import re

import pytest
from playwright.sync_api import expect

from lacuna.engine.transfer import import_file
from lacuna.store import jobs
from tests.dashboard.pages import card, choose_file, confirm, downloaded, go, outcome, press, start


@pytest.fixture
def run(page, served):
    """Press a button that starts a job, and return the job's card once it has ended."""

    def run(button):
        job = start(page, button)
        served.work()
        outcome(job)
        return job

    return run


def choose_feedback(page, rows, name="export.csv"):
    choose_file(page, rows, name)
    page.get_by_role("radio", name="Feedback").check()


def test_an_import_shows_what_it_read_before_it_stores_and_can_be_undone(page, served, run, tmp_path):
    go(page, "Import")
    choose_feedback(page, ["user_id,item_id,timestamp", "dora,book-1,01/02/03"], "orders.csv")
    press(run("Check the file"), "Year first")
    check = run("Check the file")
    expect(check).to_contain_text(re.compile(r"from orders\.csv.*Nothing is stored yet.*2001-02-03"))
    assert served.get("/users/dora").status_code == 404

    job = run("Import these rows")
    assert served.get("/users/dora").json()["feedback"][0]["timestamp"].startswith("2001-02-03")
    expect(page.get_by_label("Dates")).to_have_value("")
    press(job, "Undo")
    confirm(page, "Undo the import")
    expect(job).to_contain_text("Undone")
    assert served.get("/users/dora").status_code == 404

    (jobless := tmp_path / "jobless.csv").write_text("user_id,item_id\neve,book-1")
    import_file(served.db, "feedback", jobless)
    page.reload()
    expect(job).to_contain_text("Undone")
    press(others := card(page, "Other imports of feedback"), "Undo")
    confirm(page, "Undo the import")
    expect(others).to_contain_text(re.compile(r"jobless\.csv.*Undone"))
    assert served.get("/users/eve").status_code == 404


def test_what_was_chosen_for_one_file_is_not_applied_to_the_next(page, run):
    go(page, "Import")
    choose_feedback(page, ["who,what,when", "ann,book-1,01/02/03"])
    page.get_by_text("Reading options").click()
    page.get_by_role("textbox", name="Columns").fill("user_id=who,item_id=what,timestamp=when")
    page.get_by_label("Dates").select_option("Day first")
    expect(run("Check the file")).to_contain_text("2003-02-01")

    choose_file(page, ["sku,name", "a,b"], name="other.csv")
    for label in ("Columns", "Dates"):
        expect(page.locator("form").get_by_label(label)).to_have_value("")
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    expect(page.get_by_role("button", name="Import these rows")).to_have_count(0)


def test_a_bad_file_is_explained_and_its_downloads_bear_its_name(page, run):
    go(page, "Import")
    choose_feedback(page, [])
    press(page, "Check the file")
    expect(page.get_by_role("alert").first).to_have_text("This file is empty.")

    choose_feedback(page, ["user_id,item_id,rating", "ann,book-1,5", "ann,book-2,superb"], "stars.csv")
    check = run("Check the file")
    expect(check).to_contain_text(re.compile("Failed.*line 3.*superb", re.S | re.I))
    press(check, "Skip bad rows")
    run("Check the file")
    assert "Rejected 1 row" in outcome(run("Import these rows"))
    name, text = downloaded(page, "Download the rejected rows")
    assert name == "rejected-stars.csv" and "superb" in text

    go(page, "Imputation")
    choose_file(page, ["town,land", *["Lyon,France", "Oslo,Norway"] * 20, "Lyon,"], "towns.csv")
    expect(run("Fill")).to_contain_text("Fill towns.csv")
    name, text = downloaded(page, "Download the filled table")
    assert name == "filled-towns.csv" and text.splitlines()[-1] == "Lyon,France"


def test_a_training_is_cancelled_by_keyboard_and_stays_listed_after_many_imports(page, served):
    def tab_to(control):
        expect(control).to_be_visible()
        for _ in range(60):
            if control.evaluate("control => control === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {control}")

    expect(card(page, "Health")).to_be_visible()
    tab_to(page.get_by_role("navigation").get_by_role("link", name="Training"))
    tab_to(page.get_by_role("button", name="Start training"))
    tab_to(page.get_by_role("button", name="Cancel", exact=True))
    tab_to(page.get_by_role("button", name="Cancel the job"))
    job = page.locator(".job").first
    assert "Cancelled" in outcome(job)
    expect(job.locator("summary")).to_be_focused()

    for number in range(100):
        with served.db.write() as connection:
            params = {"entity": "items", "options": {}, "name": f"{number}.csv"}
            later = jobs.submit(connection, "import", params)
        jobs.cancel(served.db, later.id)
    page.reload()
    expect(job).to_contain_text(re.compile("Train the recommender.*Cancelled"))
