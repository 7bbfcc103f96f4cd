"""The usual causes of hangs and crashes, each in one file with its evidence and its remedy."""
