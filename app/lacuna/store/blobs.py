"""Files kept in the database, in chunks small enough for any driver and for pg_dump."""

import hashlib
import time
import uuid
from collections.abc import Iterator
from io import BytesIO
from itertools import count
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select

from lacuna import atomic
from lacuna.store.database import PAUSE_SECONDS, Database
from lacuna.store.schema import blobs, job_files, versions
from lacuna_client.errors import Corrupt

CHUNK_BYTES = 8 * 2**20
DROPPED_AT_ONCE = 2  # chunks of a blob
ORPHAN_SECONDS = 3600
ENCODER = versions.c.summary["encoder"]["blob"].as_string()  # the blob that versions may share


def put(db: Database, path: Path) -> str:
    """Store a file, and return a name that ends in its checksum.

    Each chunk commits alone, so other writers never wait long. The blob counts once a row names it.
    """
    name = f"{uuid.uuid4().hex[:12]}-{_checksum(path)}"
    with path.open("rb") as file:
        for position, chunk in enumerate(iter(lambda: file.read(CHUNK_BYTES), b"")):
            with db.write() as connection:
                connection.execute(
                    insert(blobs).values(name=name, position=position, at=time.time(), data=chunk)
                )
            time.sleep(PAUSE_SECONDS if len(chunk) == CHUNK_BYTES else 0)
    return name


def get(db: Database, name: str, path: Path) -> Path:
    """Make `path` a verified copy of the blob, unless it is one already."""
    if path.exists() and name.endswith(_checksum(path)):
        return path
    with atomic.replacing(path) as draft, draft.open("wb") as file:
        file.writelines(chunks(db, name))
    return path


def read(db: Database, name: str) -> bytes:
    whole = BytesIO()  # joining the chunks would hold each twice
    whole.writelines(chunks(db, name))
    return whole.getvalue()


def chunks(db: Database, name: str) -> Iterator[bytes]:
    """A slow reader holds no transaction open. If the blob is damaged, this raises after its last chunk."""
    digest = hashlib.sha256()
    for position in count():
        with db.read() as connection:
            chunk = connection.scalar(select(blobs.c.data).filter_by(name=name, position=position))
        if chunk is None:
            break
        digest.update(chunk)
        yield chunk
    if not name.endswith(digest.hexdigest()):
        raise Corrupt("The stored file fails its checksum.")


def drop(connection: Connection, names: list[str]) -> None:
    """Delete their first chunks, which is all of most. Gigabytes would keep writers waiting: see `sweep`."""
    connection.execute(delete(blobs).where(blobs.c.name.in_(names), blobs.c.position < DROPPED_AT_ONCE))


def sweep(db: Database) -> None:
    """Delete what `drop` has left of large blobs, a chunk to a transaction."""
    whole = select(blobs.c.name).filter_by(position=0)
    remains = select(blobs.c.name, blobs.c.position).where(blobs.c.name.not_in(whole))
    with db.read() as connection:
        left = connection.execute(remains).all()
    for name, position in left:
        with db.write_aside() as connection:
            connection.execute(delete(blobs).filter_by(name=name, position=position))
        time.sleep(PAUSE_SECONDS)


def prune(connection: Connection) -> None:
    """Drop blobs that no row names, such as those of a worker that died while it published."""
    encoders = select(ENCODER).where(ENCODER.is_not(None))
    named = select(versions.c.blob).union(select(job_files.c.blob), encoders)
    orphans = select(blobs.c.name).filter_by(position=0).where(blobs.c.name.not_in(named))
    drop(connection, list(connection.scalars(orphans.where(blobs.c.at < time.time() - ORPHAN_SECONDS))))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
