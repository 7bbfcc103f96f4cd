import core


def callback():
    print("called back")  # @callback


core.call_from_worker(callback)
