import multiprocessing


def task():
    print("worked")  # @task


try:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(task)
finally:
    print("cleaned up")
