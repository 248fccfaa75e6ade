"""Scenarios: list options saved under a name."""

from pydantic import BaseModel

from lacuna_client.types.lists import ListOptions


class Scenarios(BaseModel):
    scenarios: dict[str, ListOptions]
