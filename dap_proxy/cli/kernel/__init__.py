"""The "Python+C++" Jupyter kernel: a relay in front of the user's own ipykernel, which it debugs."""
