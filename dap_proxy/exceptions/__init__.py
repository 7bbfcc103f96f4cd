"""Stops for signals and for the exceptions of both languages."""
