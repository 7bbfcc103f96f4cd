import series


def report(label, value):
    print(label, value)  # @report


result = series.total(4, report)  # @main
print(result)  # @print
