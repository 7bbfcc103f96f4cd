// Small functions to stop in, called through ctypes.
#include <csignal>
#include <memory>
#include <string>

static volatile int sink;

static void note(int number) {
    sink = number;
}

static int twice(int number) {
    return 2 * number;  // @twice
}

extern "C" int with_handler() {
    std::signal(SIGUSR1, note);
    int result = twice(21);  // @handled
    return result;
}

static void visit(int turn, const std::string& name, int* pointer, const std::shared_ptr<int>& shared) {
    sink = turn;  // @visit
}

extern "C" int visits() {
    for (int turn = 0; turn < 4; turn++) {
        bool is_odd = turn % 2;
        visit(turn, is_odd ? "odd" : "even", is_odd ? &turn : nullptr, is_odd ? std::make_shared<int>() : nullptr);
    }
    return 0;
}

extern "C" void on_collection(void*, void*) { sink = 1; }
