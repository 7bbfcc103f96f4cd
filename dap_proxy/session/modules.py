"""A library as DAP's module."""

from dap_proxy.process.libraries import Library
from dap_proxy.protocol.wire import Json


def describe_module(library: Library, is_loaded: bool) -> Json:
    if library.lines.size:
        status = "Debug information loaded" if is_loaded else "Debug information, loaded when needed"
    else:
        status = (
            "Stripped: exported names only" if library.symbols.stripped else "Function names only (no -g)"
        )
    module = {
        "id": f"{library.span.start:#x}",
        "name": library.name,
        "path": library.path,
        "symbolStatus": status,
    }
    if library.elf.debug_file is not library.elf:
        module["symbolFilePath"] = library.elf.debug_file.path
    return {**module, "addressRange": f"{library.span.start:#x}-{library.span.stop:#x}"}
