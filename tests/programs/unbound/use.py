import gadget

print(gadget.run(14))  # @run
