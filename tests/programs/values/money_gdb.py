import gdb


class Money:
    def __init__(self, value):
        self.value = value

    def to_string(self):
        return f"${int(self.value['cents']) / 100:.2f}"


gdb.pretty_printers.append(lambda value: Money(value) if value.type.name == "Money" else None)
