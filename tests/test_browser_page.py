"""The manual's page in headless Chromium, served from another origin than Lacuna's."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import expect

from tests import shop
from tests.servers import chromium, eventually

MANUAL = (Path(__file__).parents[1] / "docs/reference/browser.md").read_text()
USER = "ann/7"


@contextmanager
def site(pages):
    """The address of a shop's own server."""

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "A product").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_the_page_shows_a_list_and_reports_views_and_clicks(trained):
    pages = {}
    with (
        site(pages) as listed,
        site(pages) as unlisted,
        shop.server(trained, LACUNA_CORS_ORIGINS=listed) as client,
        chromium() as browser,
    ):

        def reported(kind):
            events = client.get(f"/users/{shop.segment(USER)}").json()["feedback"]
            return {event["item_id"]: event["recommendation_id"] for event in events if event["kind"] == kind}

        shop.like(client, USER, "book-1", "book-8")
        client.put("/admin/scenarios/home", json={"m": 4}).raise_for_status()
        expected = shop.ids(client.get(f"/users/{shop.segment(USER)}/recommendations?scenario=home"))
        token = client.post("/tokens", json={"user_id": USER, "scenarios": ["home"]}).json()["token"]
        pages["/lacuna-token"] = json.dumps({"user_id": USER, "token": token})
        html = re.search(r"```html\n(.*?)```", MANUAL, re.DOTALL)[1]
        pages["/"] = html.replace(":8000", f":{client.base_url.port}")

        page = browser.new_page()
        with page.expect_event("pageerror"):
            page.goto(unlisted)
        expect(page.get_by_role("link")).to_have_count(0)

        with page.expect_response(re.compile("/recommendations")) as asked:
            page.goto(listed)
        answer = asked.value.json()
        assert shop.ids(answer) == expected
        expect(page.get_by_role("link")).to_have_text([item["title"] for item in answer["items"]])
        eventually(lambda: reported("impression").keys() == set(expected))
        page.get_by_role("link").nth(2).click()
        expect(page).to_have_url(f"{listed}/products/{expected[2]}")
        assert eventually(lambda: reported("click")) == {expected[2]: answer["recommendation_id"]}
        eventually(lambda: client.get("/admin/reports?scenario=home").json()["clicks"] == 1)
