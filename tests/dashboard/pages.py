"""Driving the dashboard as an operator would."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect
from sqlalchemy import select

from lacuna.store import schema, versions
from tests import shop
from tests.servers import eventually

PATIENCE = 60_000  # milliseconds

expect.set_options(timeout=PATIENCE)


@contextmanager
def visit(browser, client):
    """A tab west of UTC. It must log no error and ask no other host, but for those in `page.expected`."""
    origin, errors, requested = str(client.base_url.join("/")), [], []
    with browser.new_context(base_url=origin, locale="en-US", timezone_id="America/Los_Angeles") as context:
        context.set_default_timeout(PATIENCE)
        context.on("request", lambda request: requested.append(request.url))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page = context.new_page()
        page.expected = []
        page.goto("/")
        yield page
    strays = errors + [url for url in requested if not url.startswith(origin)]
    assert [stray for stray in strays if not any(part in stray for part in page.expected)] == []


@contextmanager
def signed_in(browser, client):
    with visit(browser, client) as page:
        sign_in(page)
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
        yield page


def sign_in(page, key=shop.KEYS["admin_key"]):
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")


def go(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    arrive(page, view)


def arrive(page, title):
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def press(scope, button):
    scope.get_by_role("button", name=button, exact=True).click()


def confirm(page, button):
    press(page.get_by_role("dialog"), button)


def look_up(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def card(page, title):
    return page.locator("section.card").filter(has=page.get_by_role("heading", name=title, exact=True))


def listed(scope):
    """The titles in a ranked list, without those that explain them."""
    return scope.locator("ol > li > div > a")


def titles(answer):
    return [item["title"] for item in answer.raise_for_status().json()["items"]]


def choose_file(page, rows, name="export.csv"):
    file = {"name": name, "mimeType": "text/csv", "buffer": "\n".join(rows).encode()}
    page.get_by_label("File", exact=True).set_input_files(file)


def start(page, button):
    """Press a button that starts a job, and return the job's card."""
    with page.expect_response(lambda response: response.status == 202) as accepted:
        press(page, button)
    return page.locator(".job").filter(has_text=f"Job {accepted.value.json()['id']} ·")


def outcome(job):
    ended = re.compile("Succeeded|Failed|Cancelled")
    expect(job.get_by_role("status")).to_have_text(ended, timeout=5 * PATIENCE)  # a first training compiles
    return job.inner_text().replace("\N{NO-BREAK SPACE}", " ")


def downloaded(page, button):
    """The file's name and text."""
    with page.expect_download() as download:
        press(page, button)
    return download.value.suggested_filename, download.value.path().read_text(encoding="utf-8-sig")


def hold(page, pattern):
    """Keep requests waiting, as a slow server would. The function that is returned gives the first."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    return lambda: eventually(lambda: page.wait_for_timeout(10) or held)[0]


def publish_copy(db, **changed):
    """One more version, like the first, and its id."""
    with db.write() as connection:
        query = select(schema.versions).filter_by(model="recommender").order_by("id")
        row = connection.execute(query).mappings().first()
        columns = {name: row[name] for name in ("preset", "size", "rows_changed", "summary", "blob")}
        versions.publish(connection, "recommender", held_back=None, keep=99, **columns | changed)
        return versions.listed(connection, "recommender")[0].id
