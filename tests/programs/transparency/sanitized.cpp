// A tool with a leak check at its exit, which fails in a process that is traced.
int main() { delete new int(1); }
