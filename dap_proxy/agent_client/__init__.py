"""The proxy's side of the agent, which runs inside the program."""
