"""The debugpy side: the agents that call in, and starting a program so that one does."""
