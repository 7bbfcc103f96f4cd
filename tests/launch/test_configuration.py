"""docs/configuration.md lists what the server takes."""

import json
import re

from dap_proxy.session.foreign_keys import FOREIGN
from dap_proxy.session.keys import ALIASES, ATTACH, KEYS, LAUNCH
from tests.harness.story import Debug
from tests.harness.toolchain import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()


def rows(heading):
    """The second cell of each row in a section, by the name in the first."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {name: cell.strip(" `") for name, cell in re.findall(r"^\| `(\w+)` \|(.*?)\|", section, re.M)}


def test_every_key_is_listed_with_its_requests_and_default():
    sections = {"Launch": (LAUNCH,), "Attach": (ATTACH,), "Launch and attach": (LAUNCH, ATTACH)}
    listed = {
        name: (requests, json.loads(default or "null"))
        for heading, requests in sections.items()
        for name, default in rows(heading).items()
    }

    assert listed == {name: (key.requests, key.default) for name, key in KEYS.items()}
    assert set(re.findall(r"Also spelled `(\w+)`", PAGE)) == set(ALIASES)


def test_every_key_without_effect_is_among_the_differences():
    differences = PAGE.partition("\n## Differences from debugpy\n")[2]

    assert [name for name in FOREIGN if f"`{name}`" not in differences] == []


def test_every_exception_filter_is_listed(new_client):
    filters = Debug(new_client(), {}).initialize()["exceptionBreakpointFilters"]

    assert list(rows("Exception filters")) == [each["filter"] for each in filters]
