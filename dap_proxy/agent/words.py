"""The memory that the agent, its native functions and the proxy share, as indexes of 64-bit words."""

# The Python object that takes the proxy's injected requests, or 0 while this interpreter has no agent.
ENTRY = 0
# The exception class that ends an evaluation.
CANCELLED = 1
# The proxy writes these four, so that it needs no thread of the program to have them take effect.
# Whether a session is attached.
ACTIVE = 2
# The serial number of the step in progress. A Python step with another number is void.
STEP = 3
# Whether threads park at their next line of the user's code.
HOLD = 4
# The last request that the proxy has stopped waiting for.
WITHDRAWN = 5
# What happens when a thread leaves the agent: the main one runs the signal handlers that have waited, and
# the one with this ident raises that exception class.
RUN_HANDLERS, RAISE_IN, RAISE = 6, 7, 8
# For CPython 3.10 and 3.11: the agent's trace function or 0, and the bits of the events that it gets.
TRACER, EVENTS = 9, 10
# Whether the process is a child without a session, and whether the proxy has followed it through a fork
# that the agent has yet to hear of.
DORMANT, ADOPTED = 11, 12
# The program's own C trace functions, each of which runs after ours. The first is none.
CHAINS, CHAIN_COUNT = 16, 16
# What a forked child's session would be called, as text that ends in a NUL.
ROLE, ROLE_BYTES = 32, 128
# A hash table of the places at which the trace function has said that it needs no more events.
DISABLED, DISABLED_COUNT = 512, 4096
COUNT = DISABLED + DISABLED_COUNT
# The room before the words, where the proxy puts the code of the agent and of debugpy.
BUNDLE_BYTES = 2 << 20

# The events of the trace function. All but UNWIND have CPython's numbers.
CALL, EXCEPTION, LINE, RETURN, UNWIND = range(5)
OPCODE = 7
