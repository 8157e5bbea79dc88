"""Processes that share a compile cache take turns to compile, so each worker gets a cache of its own."""

import os
from pathlib import Path

import platformdirs

if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["ANDOR_CACHE"] = str(
        Path(os.environ.get("ANDOR_CACHE") or platformdirs.user_cache_dir("andor")) / worker
    )
