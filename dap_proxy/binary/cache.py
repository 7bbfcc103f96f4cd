"""Answers that take long and depend only on a library's build, kept for later sessions."""

import contextlib
import json
import os
import zlib
from pathlib import Path
from typing import Any

from dap_proxy.binary.elf import Elf

_FORMAT = 7
# Searching the symbols of a smaller file is about as quick as asking here.
LARGE_FILE = 8 << 20


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "dap-proxy")


def _place(elf: Elf, question: list[Any]) -> tuple[Path, list[Any]]:
    # Stripping a library does not change its build id, and neither does editing it by hand.
    whole = [_FORMAT, elf.stat.st_size, elf.debug_file.stat.st_size, *question]
    return folder() / elf.build_id / f"{zlib.crc32(json.dumps(whole).encode()):08x}.json", whole


def recall(elf: Elf, question: list[Any]) -> Any:
    path, whole = _place(elf, question)
    try:
        asked, answer = json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return answer if asked == whole and elf.build_id else None


def remember(elf: Elf, question: list[Any], answer: Any) -> None:
    path, whole = _place(elf, question)
    if elf.build_id:
        with contextlib.suppress(OSError):
            folder().mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            # A reader takes a half-written file for a miss.
            path.write_text(json.dumps([whole, answer]))
