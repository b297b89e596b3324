"""The tables, a module for each domain."""

import importlib
import pkgutil

from sqlalchemy import MetaData

from memsvc.store.tables.base import metadata


def full_metadata() -> MetaData:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return metadata
