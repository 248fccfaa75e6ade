"""Looking at jobs and versions, and ageing them, behind the product's back."""

from sqlalchemy import func, select, update

from lacuna.store import jobs, versions


def submit(db, kind="table", parent=None, **params):
    with db.write() as connection:
        return jobs.submit(connection, kind, params, parent and parent.id)


def reread(db, job):
    with db.read() as connection:
        return jobs.get(connection, job.id)


def folds(db, job):
    with db.read() as connection:
        return jobs.folds(connection, job.id)


def ready(db):
    with db.read() as connection:
        return jobs.ready(connection)


def stored(db, model="recommender"):
    with db.read() as connection:
        return versions.listed(connection, model)


def count(db, table):
    with db.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def lapse(db, job):
    with db.write() as connection:
        jobs.renew(connection, job.id, seconds=-1)


def age(db, column, hours):
    with db.write() as connection:
        connection.execute(update(column.table).values({column: column - 3600 * hours}))


def unfinished(db):
    with db.read() as connection:
        return sum(jobs.counts(connection)[state] for state in jobs.UNFINISHED)


def files(db, job):
    with db.read() as connection:
        return jobs.attached(connection, job.id)
