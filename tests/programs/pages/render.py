"""Renders one template twice, with the engine that the argument names."""

import sys
from pathlib import Path

FOLDER = Path(__file__).with_name("templates")


def doubled(value):
    return 2 * value  # @doubled


def with_django():
    from django.conf import settings
    from django.template import Context, Engine, defaultfilters

    if not settings.configured:
        settings.configure(USE_I18N=False)
    defaultfilters.register.filter(doubled)
    return Engine([FOLDER]).get_template("list.html"), Context


def with_jinja():
    import jinja2

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(FOLDER))
    environment.filters["doubled"] = doubled
    return environment.get_template("list.html"), dict


def view(title):
    template, context = globals()[f"with_{sys.argv[1]}"]()
    values = context({"title": title, "items": [1, 2]})
    page = template.render(values)  # @render
    print(*page.split())  # @rendered


view("First")  # @first
view("Second")
