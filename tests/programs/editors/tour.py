import threading
import time

import integrate
import jinja2


def inner(x):
    return x + 1


def main():
    threading.Thread(
        target=integrate.midpoint, args=(time.sleep, 1e6, 1e6), name="Doorman", daemon=True
    ).start()
    name, cents = input("Name? "), 250
    area = integrate.midpoint(abs, 0, inner(2))  # @nested
    page = jinja2.Environment(loader=jinja2.FileSystemLoader(".")).get_template("page.html")
    page.render(cents=cents)
    print("skipped", name, area)  # @skipped
    print("the end")  # @last


main()
