// It is compiled to an object file that needs no relocation to run.
static long square(long value) {
    long result = value * value;  // @square
    return result;
}

extern "C" long kernel(long count, void (*report)(long)) {
    long total = 0;  // @kernel
    for (long index = 1; index <= count; ++index) total += square(index);  // @add
    report(total);
    return total;
}
