"""Runs in the user's interpreter, however old, and describes it and a module, which it does not import."""

import json
import os
import platform
import re
import sys
import sysconfig


def libraries(name):  # type: (str) -> list[str]
    import importlib.util

    spec = importlib.util.find_spec(name)
    if spec is None:
        raise ImportError("no module named " + name)
    paths = [spec.origin or ""]
    for root in spec.submodule_search_locations or ():
        paths += [os.path.join(folder, file) for folder, _, files in os.walk(root) for file in files]
    return [path for path in paths if re.search(r"\.so(\.\d+)*$", path)]


def main():  # type: () -> None
    is_free = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    kind = platform.python_implementation()
    facts = {
        "name": "free-threaded " * is_free + kind + " " + platform.python_version(),
        "version": sys.version_info[:2],
        "is_cpython": kind == "CPython",
        "is_free_threaded": is_free,
        "error": "",
    }
    try:
        facts["libraries"] = libraries(sys.argv[1]) if sys.argv[1] else []
    except Exception as error:
        facts["error"] = str(error) or type(error).__name__
    sys.stdout.write("\n" + json.dumps(facts) + "\n")


if __name__ == "__main__":
    main()
