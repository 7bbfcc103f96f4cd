// Every line of visit() reports itself, which gives the order of execution.
#include <cstdio>

#define REPORT dprintf(1, "walk.cpp %d %ld\n", __LINE__, node)

using Visitor = long (*)(long);
static Visitor visitors[2];

extern "C" long visit(long node) {
    REPORT; long total = node;
    REPORT; total += node < 8 ? visitors[node % 2](2 * node) : 0;
    REPORT; total += node < 8 ? visitors[node / 2 % 2](2 * node + 1) : 0;
    REPORT; return total;  // @return
}  // @end

extern "C" void connect_to(Visitor python) {
    visitors[0] = python;
    visitors[1] = visit;
}
