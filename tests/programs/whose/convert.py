import converted

converted.area(3)  # @area
converted.guarded_area(3)  # @guarded
print("done")  # @last
