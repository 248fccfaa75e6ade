from lacuna_client.types.files import ImportOptions, ReadOptions

__all__ = ["ImportOptions", "ReadOptions"]
