"""The dashboard in headless Chromium, against real servers."""

import re
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from lacuna.settings import Settings
from lacuna.store import schema, versions
from lacuna.store.database import Database
from lacuna_workers.local import drain
from tests import shop
from tests.servers import Redis, chromium, eventually

MARKUP = '<img src=x onerror="alert(1)"><b>Bold</b> & co'
PATIENCE = 60_000  # milliseconds
VIEWS = ["Overview", "Import", "Training", "Versions", "Users", "Search", "Imputation", "Titles"]

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def served(trained_home, tmp_path_factory):
    """The trained bookshop, with a broker but no worker: a job waits until `client.work()`."""
    settings = shop.copy_of(trained_home, tmp_path_factory.mktemp("dashboard"))
    with (
        Redis() as redis,
        shop.server(settings, LACUNA_REDIS_URL=redis.url) as client,
        closing(Database(settings.model_copy(update={"redis_url": redis.url}))) as db,
    ):
        client.work = lambda: drain(db)
        yield client


@pytest.fixture
def page(browser, served):
    with visit(browser, served) as page:
        sign_in(page)
        yield page


@contextmanager
def visit(browser, client):
    """A tab that must ask no other host and log no error, but for those a test puts in `page.expected`."""
    origin, errors, requested = str(client.base_url.join("/")), [], []
    with browser.new_context(base_url=origin) as context:
        context.set_default_timeout(PATIENCE)
        context.on("request", lambda request: requested.append(request.url))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page = context.new_page()
        page.expected = []
        page.goto("/")
        yield page
    assert [error for error in errors if not any(part in error for part in page.expected)] == []
    assert [url for url in requested if not url.startswith(origin)] == []


def sign_in(page, key=shop.KEYS["admin_key"]):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def go(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(view)


def press(scope, button):
    scope.get_by_role("button", name=button, exact=True).click()


def card(page, title):
    return page.locator("section.card").filter(has=page.get_by_role("heading", name=title, exact=True))


def start(page, button):
    """Press a button that starts a job, and return the job's card."""
    with page.expect_response(lambda response: response.status == 202) as accepted:
        press(page, button)
    return page.locator(".job").filter(has_text=f"Job {accepted.value.json()['id']} ·")


def outcome(job):
    ended = re.compile("Succeeded|Failed|Cancelled")
    expect(job.get_by_role("status")).to_have_text(ended, timeout=5 * PATIENCE)  # a first training compiles
    return job.inner_text().replace("\N{NO-BREAK SPACE}", " ")


def choose_file(page, rows, name="export.csv"):
    file = {"name": name, "mimeType": "text/csv", "buffer": "\n".join(rows).encode()}
    page.get_by_label("File", exact=True).set_input_files(file)


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path().read_text(encoding="utf-8-sig")


def listed(scope):
    """The titles in a ranked list, without those that explain them."""
    return scope.locator("ol > li > div > a")


def publish_copy(db):
    """One more version, like the last."""
    with db.write() as connection:
        *_, row = connection.execute(select(schema.versions).order_by("id")).mappings()
        columns = {name: row[name] for name in ("preset", "size", "rows_changed", "summary", "blob")}
        versions.publish(connection, "recommender", held_back=None, keep=5, **columns)


def test_an_operator_goes_from_files_to_recommendations_and_rolls_back(browser, tmp_path):
    shelves = {"tea": range(6), "jazz": range(6, 12)}
    items = [f"{n},All about {shelf} {n}" for shelf, numbers in shelves.items() for n in numbers]
    likes = [
        f"{shelf}/{fan},{n}"
        for shelf, numbers in shelves.items()
        for fan in range(12)
        for n in numbers
        if n % 6 != fan % 6
    ]
    settings = Settings(home=tmp_path, encoder="none", **shop.KEYS)
    with shop.server(settings) as client, visit(browser, client) as page:
        sign_in(page)
        card(page, "Get started").get_by_role("link", name="Import feedback").click()
        choose_file(page, ["User ID,sku", *likes])
        assert "Added or changed 120 rows" in outcome(start(page, "Import"))
        page.get_by_role("radio", name="Items").check()
        choose_file(page, ["sku,name", *items])
        assert "Added or changed 12 rows" in outcome(start(page, "Import"))

        go(page, "Overview")
        expect(page.locator(".counts dd")).to_have_text(["12", "24", "120"])
        card(page, "Get started").get_by_role("link", name="Train the recommender").click()
        training = start(page, "Start training")
        assert "activated version 1" in outcome(training)
        expect(training.get_by_role("img").first).to_have_accessible_name(re.compile(r"from \S+ to \S+"))

        go(page, "Users")
        page.get_by_role("link", name="tea/0", exact=True).click()
        expect(card(page, "History").get_by_role("listitem")).to_have_count(5)
        best = card(page, "Recommendations").get_by_role("listitem").first
        expect(best).to_contain_text(re.compile("All about tea 0.*Because of All about tea"))

        go(page, "Training")
        assert "activated version 2" in outcome(start(page, "Start training"))
        go(page, "Versions")
        bars = card(page, "Quality on held-out data").get_by_role("figure").first
        expect(bars).to_contain_text(re.compile("Version 2.*Popularity.*Version 1.*Popularity"))
        press(page, "Roll back")
        press(page.get_by_role("dialog"), "Roll back to version 1")
        expect(page.get_by_role("listitem").filter(has_text="Active")).to_contain_text("Version 1")
        assert client.get("/users/tea%2F0/recommendations").json()["model_version"] == 1

        # The page is left open, and offers version 1 while a rollback would reach version 2.
        client.post("/admin/models/2/activate").raise_for_status()
        page.reload()
        press(page, "Roll back")
        with closing(Database(settings)) as db:
            publish_copy(db)
        page.expected.append("409")
        press(page.get_by_role("dialog"), "Roll back to version 1")
        expect(page.get_by_role("alert")).to_contain_text("would activate version 2, not 1")
        expect(page.get_by_role("listitem").filter(has_text="Active")).to_contain_text("Version 3")


def test_markup_in_the_data_shows_as_text(page, served):
    item = {"item_id": MARKUP, "title": MARKUP, "description": MARKUP, "tags": [MARKUP]}
    served.post("/items", json={"items": [item | {"attributes": {MARKUP: 1}}]}).raise_for_status()
    shop.like(served, MARKUP, MARKUP)

    go(page, "Users")
    page.get_by_label("User id").fill(MARKUP)
    press(page, "Look up")
    card(page, "History").get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(card(page, "Details").get_by_text(MARKUP)).to_have_count(3)
    assert page.locator("main :is(img, b)").count() == 0

    page.expected.append("TrustedHTML")  # the policy would stop a slip, too
    assert page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch { return 'refused' } }")


def test_only_the_admin_key_signs_in_and_only_its_tab_keeps_it(browser, served):
    with visit(browser, served) as page:
        page.expected += ["401", "403"]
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


def test_search_ratings_and_titles_are_the_servers(page, served):
    found = served.get("/search", params={"q": "sourdough", "m": 20}).json()["items"]
    go(page, "Search")
    page.get_by_label("Words").fill("sourdough")
    press(page, "Search")
    press(page, "Show more")
    expect(listed(page)).to_have_text([item["title"] for item in found])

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
        titles = served.post(f"/titles/{route}", json=request).json()["titles"]
        page.get_by_label(label).fill(*request.values())
        press(page, route.title())
        expect(card(page, title).locator("li bdi")).to_have_text([found["title"] for found in titles])


def test_a_failed_import_names_the_line_and_offers_a_way_out(page, served):
    go(page, "Import")
    choose_file(page, ["user_id,item_id,rating", "ann,book-1,5", "ann,book-2,superb"])
    job = start(page, "Import")
    served.work()
    assert re.search(r"(?si)Failed.*line 3.*superb", outcome(job))

    press(job, "Skip bad rows")
    job = start(page, "Import")
    served.work()
    assert "Rejected 1 row" in outcome(job)
    assert "superb" in downloaded(page, "Download the rejected rows")


def test_one_files_options_are_not_applied_to_the_next(page, served):
    go(page, "Import")
    choose_file(page, ["user_id,item_id,timestamp", "ann,book-1,01/02/03"])
    page.get_by_text("Reading options").click()
    page.get_by_label("Dates").select_option("Year first")
    page.get_by_label("Only check the file").check()
    job = start(page, "Import")
    served.work()
    assert re.search(r"(?s)from export\.csv.*2001-02-03", outcome(job))
    choose_file(page, ["user_id,item_id"], name="other.csv")
    expect(page.get_by_label("Dates")).to_have_value("")


def test_a_look_up_during_a_slow_one_is_the_one_that_shows(page, served):
    shop.like(served, "slow", "book-1")
    shop.like(served, "quick", "book-2")
    held = []
    page.route("**/users/slow", lambda route: held.append(route))
    go(page, "Users")
    for user in ("slow", "quick"):
        page.get_by_label("User id").fill(user)
        page.keyboard.press("Enter")
    eventually(lambda: page.wait_for_timeout(10) or held)[0].continue_()
    expect(card(page, "History")).to_contain_text("book-2")


def test_a_training_is_cancelled_by_keyboard(page, served):
    def tab_to(control):
        expect(control).to_be_visible()
        for _ in range(40):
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
    assert served.get("/admin/jobs").json()["jobs"][0]["state"] == "cancelled"


def test_a_view_that_cannot_load_says_so_and_tries_again(page):
    page.expected.append("ERR_INTERNET_DISCONNECTED")
    go(page, "Users")
    page.context.set_offline(True)
    page.get_by_role("link", name="Versions").click()
    expect(page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    page.context.set_offline(False)
    press(page, "Try again")
    expect(card(page, "Recommender versions")).to_contain_text("Active")


def test_every_view_fits_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    for view in VIEWS:
        go(page, view)
        assert page.evaluate("() => document.documentElement.scrollWidth") == 320, view
