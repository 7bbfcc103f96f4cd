"""`c10::SymInt`, which holds a number or, with a tag in its top bits, a pointer to a symbolic one."""

from dap_proxy.values.view import Shown, Subject, number

_LOWEST = -(1 << 62)


def of_word(word: int) -> Shown:
    return number(word) if word >= _LOWEST else Shown("<symbolic>")


async def show(subject: Subject) -> Shown | None:
    return of_word(*await subject.unpack("<q")) if subject.is_a("c10::SymInt") else None
