"""PostgreSQL, PgBouncer and Redis, as they are found in the field."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
import redis
from pydantic import ValidationError

from lacuna.jobs import broker
from lacuna.settings import Settings
from lacuna.store import postgresql as connections
from lacuna.store.database import Database
from lacuna_client.errors import LacunaError
from tests import shop
from tests.servers import Redis, eventually, free_port, pgbouncer

TITLE = "Größe 日本 🎁"


@pytest.fixture
def at(tmp_path):
    return lambda url: Settings(home=tmp_path, database_url=url, encoder="none", **shop.KEYS)


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def assert_works(client):
    item = {"item_id": TITLE, "title": TITLE, "tags": [TITLE], "attributes": {TITLE: TITLE}}
    client.post("/items", json={"items": [item]}).raise_for_status()
    shop.like(client, TITLE, TITLE)
    assert client.get(f"/items/{TITLE}").json().items() >= item.items()
    assert shop.ids(client.get("/users/nobody/recommendations")) == [TITLE]


def test_through_pgbouncer_in_transaction_mode(postgresql, at):
    with pgbouncer(postgresql) as port:
        url = postgresql.new_database().replace(f":{postgresql.port}/", f":{port}/")
        with shop.client_of(at(url)) as client, ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: assert_works(client), range(16)))


def test_a_frozen_server_gives_503_while_lists_go_on(postgresql, at):
    with shop.client_of(at(postgresql.new_schema())) as client, ThreadPoolExecutor(60) as pool:
        assert_works(client)
        with postgresql.frozen():
            event = {"feedback": [{"user_id": "ann", "item_id": "b7"}]}
            waiting = [pool.submit(client.post, "/feedback", json=event) for _ in range(5)]
            waiting += [pool.submit(client.delete, f"/users/{n}") for n in range(50)]
            explained = pool.submit(client.get, "/users/nobody/recommendations?explain=true")
            assert shop.ids(explained.result(timeout=60)) == [TITLE]
            assert {answer.result(timeout=60).status_code for answer in waiting} == {503}
        eventually(lambda: client.get("/admin/status").is_success)
        assert_works(client)


def test_a_slow_statement_is_not_taken_for_a_frozen_server(postgresql, at, monkeypatch):
    with closing(Database(at(postgresql.new_schema()))) as db, db.read() as connection:
        monkeypatch.setattr(connections, "SILENT_SECONDS", 0.3)
        assert connection.exec_driver_sql("SELECT 7, pg_sleep(1)").scalar() == 7


@pytest.mark.parametrize("form", ["several hosts", "socket", "socket as option", "password", "SQL_ASCII"])
def test_it_works_with(form, postgresql, at):
    url, host = postgresql.new_schema(), f"127.0.0.1:{postgresql.port}"
    if form == "SQL_ASCII":
        url = postgresql.new_database("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    forms = {
        "several hosts": url.replace(host, f"127.0.0.1:{free_port()},{host}"),
        "socket": url.replace("127.0.0.1", quote(str(postgresql.folder), safe="")),
        "socket as option": url.replace(host, "") + f"&host={postgresql.folder}&port={postgresql.port}",
        "password": url.replace("lacuna@", "lacuna:a/b+c=@").replace("postgresql:", "postgresql+psycopg:"),
    }
    with shop.client_of(at(forms.get(form, url))) as client:
        assert_works(client)


def refusal(settings):
    with pytest.raises(LacunaError) as caught:
        Database(settings, upgrade=True)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("version", ["0001", "9f2c41d7"])
def test_another_programs_migrations_are_not_taken_for_ours(postgresql, at, version):
    execute(url := postgresql.new_schema(), f"CREATE TABLE alembic_version AS SELECT '{version}' version_num")
    assert "another program's table 'alembic_version'" in refusal(at(url))


def test_a_database_that_cannot_serve_is_refused_in_one_line(postgresql, at):
    assert "LATIN1" in refusal(at(postgresql.new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")))
    execute(url := postgresql.new_schema(), "CREATE ROLE guest LOGIN")
    guest = url.replace("lacuna@", "guest@")
    assert "USAGE and CREATE" in refusal(at(guest))
    execute(url, f"GRANT USAGE ON SCHEMA {url.rpartition('%3D')[2]} TO guest")
    assert "needs CREATE" in refusal(at(guest))
    assert "secret" not in refusal(at(url.replace("lacuna@", "lacuna:secret@") + "&colour=red"))


@pytest.mark.parametrize(
    "options", ["/3", "?db=3&socket_timeout=9&health_check_interval=5&retry_on_timeout=true"]
)
def test_a_job_reaches_redis_whatever_its_password_and_options(options):
    with (
        Redis(password="a/b?c") as server,
        redis.Redis("127.0.0.1", server.port, 3, server.password) as queue,
    ):
        broker.send(Settings(redis_url=f"redis://:a/b?c@127.0.0.1:{server.port}{options}").redis_url, [7])
        assert queue.llen(broker.QUEUE) == 1


@pytest.mark.parametrize(
    ("options", "sent"),
    [("", 0), ("ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={}", 1), ("ssl_cert_reqs=none", 1)],
)
def test_redis_over_tls_is_trusted_only_as_its_url_says(tmp_path, options, sent):
    with Redis(tls_folder=tmp_path) as server, redis.Redis.from_url(server.url) as queue:
        broker.send(f"rediss://127.0.0.1:{server.tls_port}?{options.format(tmp_path / 'certificate')}", [7])
        assert queue.llen(broker.QUEUE) == sent


@pytest.mark.parametrize("rest", ["/zero", ":port/0", "/0?colour=red", "/0?socket_timeout=soon"])
def test_a_wrong_redis_url_is_refused_at_start_without_its_password(rest):
    with pytest.raises(ValidationError) as caught:
        Settings(redis_url=f"redis://:hunter/two@127.0.0.1{rest}")
    assert "hunter" not in str(caught.value) and "two" not in str(caught.value)
