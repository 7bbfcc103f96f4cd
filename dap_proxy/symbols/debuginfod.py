"""Downloads debug files from the debuginfod servers in $DEBUGINFOD_URLS, if the user asks for it."""

import contextlib
import functools
import os
from pathlib import Path

import anyio
import anyio.to_thread

from dap_proxy.binary import cache
from dap_proxy.binary.elf import BadElf, Elf
from dap_proxy.errors import UserError
from dap_proxy.process.libraries import Library
from dap_proxy.symbols.code import kind_of
from dap_proxy.symbols.observer import Observer
from dap_proxy.symbols.usercode import Kind


def _download(url: str, elf: Elf, path: Path, seconds: float) -> bool:
    """False if the server has no such file. A file takes its place only once it is known to be right."""
    # These take longer to import than a launch can spare.
    import http.client
    import shutil
    import tempfile
    import urllib.error
    import urllib.request

    cache.folder().mkdir(0o700, parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with (
            urllib.request.urlopen(f"{url}/buildid/{elf.build_id}/debuginfo", timeout=seconds) as response,
            tempfile.NamedTemporaryFile(dir=path.parent) as file,
        ):
            shutil.copyfileobj(response, file)
            file.flush()
            if response.length or Elf(file.name).build_id != elf.build_id:
                raise UserError("It sent a file that is cut short, or is from another build.")
            with contextlib.suppress(FileExistsError):
                os.link(file.name, path)
    except (BadElf, ValueError, http.client.HTTPException) as error:
        raise UserError("Its answer is no debug file.") from error
    except urllib.error.HTTPError as error:
        if error.code != http.HTTPStatus.NOT_FOUND:
            raise
        return False
    return True


class Debuginfod:
    def __init__(self, seconds: float, observer: Observer) -> None:
        urls = os.environ.get("DEBUGINFOD_URLS", "").split()
        self._urls = [url.rstrip("/") for url in urls if url.startswith(("http://", "https://"))]
        if not self._urls:
            observer.say(
                '"debuginfod" has no effect, since DEBUGINFOD_URLS names no http or https server. '
                "Set that in the environment that starts the editor or dap-proxy.\n"
            )
        self.folder = cache.folder() / "debug"
        self._seconds = seconds
        self._observer = observer

    async def libraries_changed(self, new: list[Library], gone: list[Library]) -> None:
        """The interpreter's and the system's frames are folded, so their large debug files are left out."""
        bare = [it for it in new if kind_of(it) is Kind.THIRD_PARTY and it.elf.build_id and not it.lines.size]
        if bare and self._urls:
            async with self._observer.progress("Downloading debug files"), anyio.create_task_group() as tasks:
                for library in bare:
                    tasks.start_soon(self._fetch, library)

    async def _fetch(self, library: Library) -> None:
        path = self.folder / library.elf.debug_name
        for url in list(self._urls):
            try:
                with anyio.fail_after(self._seconds):
                    download = functools.partial(_download, url, library.elf, path, self._seconds)
                    if await anyio.to_thread.run_sync(download, abandon_on_cancel=True):
                        library.find_debug_file()
                        return
            except (OSError, UserError) as error:
                self._give_up(url, str(error) or f'It took longer than the "timeout" of {self._seconds} s.')

    def _give_up(self, url: str, reason: str) -> None:
        if url in self._urls:
            self._urls.remove(url)
            self._observer.say(f"The debuginfod server {url} is not asked again in this session: {reason}\n")
