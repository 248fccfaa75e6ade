"""What a reader made of a file."""

import json

import polars as pl


def rows(records, *columns):
    return pl.concat(records.batches).select(columns).rows()


def column(records, name):
    return pl.concat(records.batches)[name].to_list()


def attributes(records):
    return [text and json.loads(text) for text in column(records, "attributes")]


def json_lines(*objects):
    return "\n".join(map(json.dumps, objects))
