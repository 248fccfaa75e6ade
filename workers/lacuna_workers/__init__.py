"""Jobs: load, train, check, publish."""

from lacuna import cores

cores.prepare()
