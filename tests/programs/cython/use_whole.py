import whole

tally = whole.Tally()
whole.add(1, 2)
tally.add(4)  # @add
print(tally.twice())
