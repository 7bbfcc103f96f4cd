"""The environment variables of a launch: `envFile`, and the search paths that are joined."""

import io
from collections.abc import Mapping

from dap_proxy.errors import UserError

# None removes a variable.
Changes = dict[str, str | None]
SEARCH_PATHS = ("PATH", "PYTHONPATH")


def read_file(path: str) -> tuple[Changes, list[str]]:
    """The file's variables, and remarks on what was left out."""
    import dotenv.parser

    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except FileNotFoundError:
        return {}, [f'"envFile" is {path}, which does not exist. The program starts without it.']
    except OSError as error:
        raise UserError(f'"envFile" is {path}, which cannot be read: {error.strerror}.') from error
    except UnicodeError as error:
        raise UserError(f'"envFile" is {path}, which is not UTF-8 text. Save it as UTF-8.') from error
    if "\0" in text:
        raise UserError(f'"envFile" is {path}, which is not UTF-8 text. Save it as UTF-8.')
    # The parser counts the empty lines before a statement as its own.
    skipped = [
        each.original.line + each.original.string.removesuffix(each.original.string.lstrip()).count("\n")
        for each in dotenv.parser.parse_stream(io.StringIO(text))
        if each.error
    ]
    remarks = [f"Line {line} of {path} is not of the form NAME=value, and is left out." for line in skipped]
    values = dotenv.dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value is not None}, remarks[:3]


def combine(from_keys: Changes, from_file: Changes, inherited: Mapping[str, str]) -> Changes:
    """The keys override the file. A search path that either sets keeps the others' folders, after its own."""
    changes = from_file | from_keys
    for name in filter(changes.get, SEARCH_PATHS):
        lists = filter(None, [source.get(name) for source in (from_keys, from_file, inherited)])
        changes[name] = ":".join(dict.fromkeys(":".join(lists).split(":")))
    for name, value in changes.items():
        if not name or "=" in name or "\0" in name + (value or ""):
            raise UserError(f'{name!r} cannot be an environment variable. Check "env" and "envFile".')
    return changes
