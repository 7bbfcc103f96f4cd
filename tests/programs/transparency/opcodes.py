import sys

events = []


def tracer(frame, event, argument):
    events.append(event)
    return tracer


def never():
    return 0  # @never


def main():
    frame = sys._getframe()
    frame.f_trace, frame.f_trace_opcodes = tracer, True
    sys.settrace(tracer)
    total = len(sys.argv) + 1
    sys.settrace(None)
    print(total, events)


main()
