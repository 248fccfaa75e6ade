"""A client for Lacuna, with the request and answer types that the server uses too."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lacuna_client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]


def __getattr__(name: str) -> type:
    """The clients load on first use, so that the server can import the types without httpx."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lacuna_client import clients

    return clients.Client if name == "Client" else clients.AsyncClient
