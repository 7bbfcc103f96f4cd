"""Errors that the user is meant to read."""


class UserError(Exception):
    """A request cannot be carried out. The message gives the cause and, where there is one, the remedy."""


class Moot(UserError):
    """A session that the user has not asked for has come too late. That is worth no dialog."""
