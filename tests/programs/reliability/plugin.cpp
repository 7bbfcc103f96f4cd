extern "C" int compute(int number) {
    int doubled = number * 2;  // @plugin
    return doubled + 1;
}
