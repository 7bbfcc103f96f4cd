// It is laid out unlike plugin.cpp, so that a breakpoint of that one falls inside an instruction here.
extern "C" int compute(int number) { return number * number * 1000003 % 97 + number * 12345 - number / 3; }
