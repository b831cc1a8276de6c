"""Large stores, populated once and cached between runs."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .implementations import OURS, REFERENCE, ROOT, Implementation, run_command
from .measurement import CACHE_DIR, create_temporary_db
from .probes import populate

_FORMAT_SOURCE_PATTERNS = (
    "core/src/model/*.rs",
    "core/src/storage/*.rs",
    "store/src/common/codec.rs",
    "store/src/sqlite/*",
)


class CachedStore:
    def __init__(self, directory: Path) -> None:
        self.path = str(directory / "chap.db")
        self.task_ids: list[str] = json.loads((directory / "tasks.json").read_text())
        """A random sample of the store's task ids."""

    def get_size_mb(self) -> float:
        return sum(file.stat().st_size for file in Path(self.path).parent.glob("chap.db*")) / 1e6

    @contextlib.contextmanager
    def copy(self) -> Iterator[str]:
        """Yields the path of a temporary copy, for a benchmark that writes."""
        with create_temporary_db() as path:
            shutil.copytree(Path(self.path).parent, Path(path).parent, dirs_exist_ok=True)
            os.sync()
            yield path


def get_sign_off_store(implementation: Implementation, entry_count: int) -> CachedStore:
    """Returns a store with `entry_count` entries from sign-offs of small artefacts."""
    return _get_cached_store(implementation, populate.populate_sign_offs, entry_count // 4)


def get_open_review_store(review_count: int) -> CachedStore:
    return _get_cached_store(OURS, populate.populate_open_reviews, review_count)


@functools.cache
def _compute_cache_key(implementation: Implementation) -> str:
    """Hashes the version and the sources that can affect a store's content."""
    sources = [ROOT / "benches" / "workloads.py"]
    if implementation is not REFERENCE:
        for pattern in _FORMAT_SOURCE_PATTERNS:
            if not (matches := sorted(ROOT.glob(pattern))):
                raise RuntimeError(f"_FORMAT_SOURCE_PATTERNS: no file matches {pattern!r}")
            sources += matches
    version = run_command(
        implementation.python, "-c", "import chap_coordinator as c; print(c.__version__)"
    )
    digest = hashlib.sha256(version.encode() + b"".join(file.read_bytes() for file in sources))
    return digest.hexdigest()[:8]


def _get_cached_store(
    implementation: Implementation, populate: Callable[[str, int], list[str]], count: int
) -> CachedStore:
    name = f"{implementation.name}-{populate.__name__}-{count}"
    directory = CACHE_DIR / f"{name}-{_compute_cache_key(implementation)}"
    if not directory.exists():
        for stale_directory in CACHE_DIR.glob(f"{name}-*"):
            shutil.rmtree(stale_directory)
        print(f"  (populating {directory.relative_to(ROOT)})", file=sys.stderr)
        with create_temporary_db() as path:
            task_ids = implementation.bind_probe(populate, path, count)()
            Path(path).with_name("tasks.json").write_text(json.dumps(task_ids))
            Path(path).parent.rename(directory)
        os.sync()
    return CachedStore(directory)
