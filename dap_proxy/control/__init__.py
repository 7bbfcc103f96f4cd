"""Control of a running program: its run state, breakpoints, steps, and calls into it."""
