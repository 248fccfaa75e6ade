"""Limits on input, the same over HTTP and in files."""

ID_LENGTH = 256  # characters, for user ids, item ids and tags
KIND_LENGTH = 64
TITLE_LENGTH = 2_000
DESCRIPTION_LENGTH = 100_000
TAGS = 1_000  # on one item
ATTRIBUTES_BYTES = 16_384  # as JSON
ATTRIBUTES_DEPTH = 16
MAGNITUDE = 1e12  # of a rating or a weight

ROWS = 10_000  # in one request
BODY_BYTES = 32 * 2**20  # of one JSON request
BODY_VALUES = 1_500_000  # in one JSON request, counted by its commas and opening brackets
FILE_BYTES = 4 * 2**30  # of one file, after decompression
TABLE_BYTES = 256 * 2**20  # of an uploaded table to impute
LIST_LENGTH = 1_000  # the largest m
