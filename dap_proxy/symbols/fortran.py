"""From a Fortran procedure's name to its symbols. The language ignores case, and compilers add to names."""

from dap_proxy.process.libraries import Library

_LOWER_SUFFIXES = (".f", ".for", ".f77", ".f90", ".f95", ".f03", ".f08")
SUFFIXES = (*_LOWER_SUFFIXES, *map(str.upper, _LOWER_SUFFIXES))
_FILE_ENDS = [f"{suffix}\0".encode() for suffix in SUFFIXES]


def _has_fortran(library: Library) -> bool:
    elf = library.elf
    return elf.mentions(".dynstr", b"libgfortran") or elf.debug_file.mentions(".strtab", *_FILE_ENDS)


def procedures_named(library: Library, name: str) -> list[int]:
    """The file's own addresses of the external procedures and the module procedures of this name."""
    symbols, lower = library.symbols, name.lower()
    external = symbols.defined(f"{lower}_") if lower.isidentifier() else None
    found = [*filter(None, [external]), *symbols.module_procedures(lower)]
    return found if found and _has_fortran(library) else []
