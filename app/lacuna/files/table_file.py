from lacuna.files.tables.reading import read_table
from lacuna.files.tables.writing import write_table

__all__ = ["read_table", "write_table"]
