"""Whatever workers do, in whatever order, each job has one writer at most and can be brought to an end."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from lacuna.settings import Settings
from lacuna.store import jobs, schema
from lacuna.store.database import Database
from lacuna_client.errors import Conflict
from tests.operations.rows import folds, ready, reread, submit, unfinished

ACTIONS = ["submit", "claim", "claim", "advance", "advance", "fail", "stall", "hand back", "cancel"]


def act(db, attempt, action):
    """One step of a worker that believes that it holds the job. Whether it was let write."""
    first_pass = attempt.kind == "imputer" and not folds(db, attempt)
    with suppress(jobs.Superseded), jobs.holding(db, attempt) as connection:
        if action == "stall":
            jobs.renew(connection, attempt.id, seconds=-1)
        elif action == "hand back":
            jobs.release(connection, attempt.id)
        elif action == "fail":
            jobs.finish(connection, attempt.id, "failed")
        elif first_pass:
            for index in range(2):
                jobs.submit(connection, "fold", {"index": index}, attempt.id)
            jobs.release(connection, attempt.id)
        else:
            jobs.finish(connection, attempt.id, "succeeded")
        return True
    return False


def test_random_histories(tmp_path):
    db = Database(Settings(home=tmp_path, lease_seconds=600))

    @given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 5)), min_size=10, max_size=30))
    def check(steps):
        with db.write() as connection:
            connection.execute(schema.jobs.delete())
        made, attempts = [submit(db, "imputer")], []
        for action, choice in steps:
            if action == "submit":
                made.append(submit(db, "imputer" if choice % 2 else "import", seed=choice))
            elif action == "cancel":
                with suppress(Conflict):
                    jobs.cancel(db, made[choice % len(made)].id)
            elif action == "claim" and (waiting := ready(db)):
                attempts += filter(None, [jobs.claim(db, waiting[choice % len(waiting)])])
            elif action != "claim" and attempts:
                attempt = attempts[choice % len(attempts)]
                now = reread(db, attempt)
                assert act(db, attempt, action) == (
                    now.state == "running" and now.attempts == attempt.attempts
                )
                if action != "stall":  # only a stalled worker comes back
                    attempts.remove(attempt)
            assert len({j.id for j in made if j.kind == "imputer" and reread(db, j).state == "running"}) <= 1

        for attempt in attempts:
            act(db, attempt, "stall")
        while waiting := ready(db):
            if attempt := jobs.claim(db, waiting[0]):
                assert act(db, attempt, "advance")
        assert unfinished(db) == 0
        for job in made:
            if job.kind == "imputer" and reread(db, job).state == "succeeded":
                assert [fold.state for fold in folds(db, job)] == ["succeeded"] * 2

    check()
