#include <stdio.h>

static int encode(int value) {
    printf("encoding %d\n", value);
    return value * 3;
}

extern "C" int dump(int value) {
    puts("before");            // @before
    int size = encode(value);  // @call
    printf("%d\n", size);      // @after
    return size;
}
