"""Lacuna: recommendations, rating imputation and title generation."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lacuna.library import Library

# ONNX Runtime and the hub's client report their use to their makers, unless told not to before they load.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def open(home: str | os.PathLike[str] | None = None, **settings: Any) -> "Library":
    """The store in the folder `home`, in this process. The folder is made if it is not there.

    `settings` are named as the LACUNA_* variables are, in lower case, and take their place.
    """
    from lacuna import cores  # here, so that `import lacuna` stays quick

    cores.prepare()
    from lacuna.library import Library
    from lacuna.settings import Settings

    return Library(Settings(**settings) if home is None else Settings(home=Path(home), **settings))
