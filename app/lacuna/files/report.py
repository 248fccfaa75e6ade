from lacuna_client.types.files import ImportReport as Report

__all__ = ["Report"]
