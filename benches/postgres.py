"""A temporary PostgreSQL cluster, from the test support package."""

import importlib
from typing import Any


def start_postgres() -> Any:
    support = importlib.import_module("tests.support.postgres")
    if not support.find_bin_directory():
        raise RuntimeError(f"{support.POSTGRES_DEPENDENCY} is missing")
    # /tmp may be a tmpfs, and the `postgres` user may lack access to the project directory.
    return support.Postgres(parent_directory="/var/tmp")
