"""Where each field comes from: by the user's options, a known export's layout, or the usual headers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lacuna.files import attributes, nested, programs
from lacuna.files.columns import FEEDBACK, ITEMS, USERS, Places, Shape, key, last_key
from lacuna.files.grid import Grid
from lacuna.files.remarks import shown
from lacuna_client.errors import Invalid
from lacuna_client.types.files import ImportColumn, ImportOptions

_SUGGESTED = 3  # attributes


@dataclass(frozen=True)
class Mapping:
    places: Places
    attributes: dict[str, int]
    columns: list[ImportColumn]  # the file's own, without those that an export's layout added


def map_columns(grid: Grid, shape: Shape, options: ImportOptions) -> Mapping:
    """This may add columns to `grid`."""
    width, derived = len(grid.names), programs.Derived()
    if options.columns and not shape.chosen:
        names, places = list(grid.names), shape.by_position(options.columns, grid.names)
    elif shape is USERS and width == 1:
        names, places = grid.names, {"user_id": [0]}
    else:
        _open_containers(grid, shape, options)
        names = list(grid.names)
        if export := next((each for each in _exports(shape) if each.matches(names)), None):
            derived = programs.derive(grid, export)
        places = _by_header(shape, names, derived)
    _check(grid, names, shape, places, options)

    uses: dict[int, list[str]] = {}
    for field, columns in places.items():
        for at in derived.sources[field] if columns == [derived.places.get(field)] else columns:
            uses.setdefault(at, []).append(field)
    spare = [at for at in range(width) if names[at] and at not in uses]
    chosen = attributes.choose(replace(grid, names=names), options.attributes or "", spare)
    for name, at in chosen.items():
        uses.setdefault(at, []).append(f"attributes.{name}")
    if spare and not chosen and "attributes" in shape.spellings:
        example = ",".join(attributes.name_of(grid, at) for at in spare[:_SUGGESTED])
        grid.notes.append(
            f"To keep other columns for filters, set --attributes {example} or --attributes all."
        )
    # A container is not ignored if a value inside it is used.
    roots = {names[at].partition(".")[0].removesuffix(nested.EACH) for at in uses if width <= at < len(names)}
    opened = {at for at in range(width) if names[at] in roots}
    return Mapping(
        places,
        chosen,
        [
            ImportColumn(name=grid.label(at), field=", ".join(uses.get(at, ())) or None)
            for at in range(len(names))
            if at in uses or at not in opened
        ],
    )


def _exports(shape: Shape) -> Sequence[programs.Export]:
    if shape.spellings is ITEMS.spellings:
        return programs.OF_ITEMS
    return programs.OF_FEEDBACK if shape.spellings is FEEDBACK.spellings else ()


def _open_containers(grid: Grid, shape: Shape, options: ImportOptions) -> None:
    asked = [header for headers in shape.chosen.values() for header in headers]
    asked += [choice.rpartition("=")[2] for choice in (options.attributes or "").split(",")]
    whole = (*shape.spellings.get("attributes", ()), *shape.spellings.get("tags", ()))
    opened = [
        at
        for at in nested.containers(grid)
        if key(grid.names[at]) not in whole or any(h.strip().startswith(f"{grid.names[at]}.") for h in asked)
    ]
    if not opened:
        return
    asked += [header for export in _exports(shape) for header in export.headers]
    keys = {*map(key, asked), *(spelling for each in shape.spellings.values() for spelling in each)}
    items = shape.chosen.get("item_id") or shape.spellings.get("item_id", [])
    by_line = "user_id" in shape.spellings and {*map(key, items)}.isdisjoint(map(key, grid.names))
    nested.unnest(grid, opened, lambda path: key(path) in keys or last_key(path) in keys, by_line)


def _by_header(shape: Shape, names: list[str], derived: programs.Derived) -> Places:
    chosen = shape.by_choice(names)
    taken = {at for columns in chosen.values() for at in columns}
    known = {
        field: at
        for field, at in derived.places.items()
        if field not in shape.chosen and taken.isdisjoint(derived.sources[field])
    }
    taken |= {at for field in known for at in derived.sources[field]}
    free = ["" if at in taken else name for at, name in enumerate(names)]
    places = shape.by_header(free, but=known.keys() - {"tags"})
    by_line = any(nested.EACH in name for name in names)
    if by_line and "value" in places and nested.EACH not in names[places["value"][0]]:
        del places["value"]  # the whole order's, which would count once for each of its lines
    return places | {field: [*places.get(field, ()), at] for field, at in known.items()} | chosen


def _check(grid: Grid, names: list[str], shape: Shape, places: Places, options: ImportOptions) -> None:
    """Stop if the file lacks what is required, or is plainly of another entity."""
    if options.kind and "kind" not in shape.spellings:
        raise Invalid("--kind is for feedback.")
    if options.attributes and "attributes" not in shape.spellings:
        raise Invalid("--attributes is for items.")
    guests = shape.chosen.get("user_id") == [] and "order_id" in places
    if absent := [
        field for field in shape.required if field not in places and not (guests and field == "user_id")
    ]:
        raise _lacking(grid, names, shape, absent, by_position=bool(options.columns and not shape.chosen))
    if "title" in shape.spellings and not options.columns and FEEDBACK.recognise(names):
        keys = {key(name): name for name in names}
        user = [keys[each] for each in FEEDBACK.spellings["user_id"] if each in keys]
        fields = ("rating", "kind", "order_id")
        signs = [keys[each] for field in fields for each in FEEDBACK.spellings[field] if each in keys]
        if user and signs:
            raise Invalid(
                f"The columns {shown([user[0], signs[0]])} are those of feedback, not of items. Import the "
                f"file as feedback, or confirm with --columns 'item_id={grid.names[places['item_id'][0]]}'."
            )


def _lacking(grid: Grid, names: list[str], shape: Shape, absent: list[str], by_position: bool) -> Invalid:
    missing = " or ".join(absent)
    if by_position:
        return Invalid(f"--columns does not name {missing}.")
    if any(names):
        fix = f"Choose with --columns '{','.join(f'{field}=HEADER' for field in absent)}'."
        if "user_id" in absent:
            fix += " If the file is one person's history, add a user_id column."
        return Invalid(f"No column is known as {missing} among {shown(names)}. {fix}")
    example = ",".join([*dict.fromkeys(shape.required + shape.usual)][: max(len(names), len(shape.required))])
    fix = f"Name the columns by position, as in --columns {example} (_ skips one)."
    first = next(iter(grid.batches), None)
    if first is None:
        return Invalid("The file has no rows.")
    row = shown(cell or "" for cell in first.select(grid.cells).row(0))
    return Invalid(
        f"{grid.unit.title()} {first['line'][0]} is not a header that names {missing}: {row}. {fix}"
    )
