class Immovable(Exception):
    pass


class Detour:
    @classmethod
    def at(cls, *a: object) -> None:
        raise Immovable
