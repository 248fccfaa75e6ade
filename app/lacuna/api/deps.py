"""What routes are given."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

import anyio
import fastapi
from fastapi import Depends, Request

from lacuna import atomic
from lacuna.api.group_commit import Writer
from lacuna.engine import Engine
from lacuna_client.errors import Invalid
from lacuna_client.types import fields
from lacuna_client.types.events import FeedbackBatch
from lacuna_client.types.fields import Name
from lacuna_client.types.items import ItemsIn


def shared(name: str) -> Any:
    """The dependency on something that the application holds one of."""

    async def get(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(get)


async def _upload(request: Request) -> AsyncIterator[Path]:
    """The body, streamed to a file that lasts as long as the request."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Invalid("Send the file itself as the body, not a form: curl --data-binary @FILE.")
    with atomic.scratch(request.app.state.engine.db.settings.home) as folder:
        path = folder / "upload"
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        if not path.stat().st_size:
            raise Invalid("body: send the file's bytes.")
        yield path


EngineDep = Annotated[Engine, shared("engine")]
ItemWriter = Annotated[Writer[ItemsIn], shared("item_writer")]
FeedbackWriter = Annotated[Writer[FeedbackBatch], shared("feedback_writer")]
# It refuses an option that was meant to narrow a deletion.
NoOptions = Annotated[fields.Request, fastapi.Query()]
Upload = Annotated[Path, Depends(_upload)]
PathId = Annotated[Name, fastapi.Path(description="Percent-encoded, a slash as %2F.")]
Number = Annotated[int, fastapi.Path(ge=1, lt=2**31)]

FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
