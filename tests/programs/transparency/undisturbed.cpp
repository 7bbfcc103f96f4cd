// Native code that a stop can easily disturb.
#include <sys/epoll.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

static char area[1 << 18];
static constexpr size_t small = 16 << 10;
static volatile int sink;

static void cramped(int number) {
    sink = number;  // @cramped
}

// Gives the bytes below the small stack that have changed.
extern "C" long on_small_stack(bool is_fiber) {
    char* stack = area + sizeof area - small;
    std::memset(area, 7, sizeof area);
    if (is_fiber) {
        static ucontext_t home, fiber;
        getcontext(&fiber);
        fiber.uc_stack = {stack, 0, small};
        fiber.uc_link = &home;
        makecontext(&fiber, [] { cramped(1); }, 0);
        swapcontext(&home, &fiber);
    } else {
        stack_t other{stack, 0, small};
        sigaltstack(&other, nullptr);
        struct sigaction action {};
        action.sa_handler = cramped;
        action.sa_flags = SA_ONSTACK;
        sigaction(SIGUSR1, &action, nullptr);
        raise(SIGUSR1);
    }
    return std::count_if(area, stack, [](char byte) { return byte != 7; });
}

// Gives what epoll_wait has returned in another thread.
extern "C" int beside_epoll(int gate) {
    int ends[2], result = 0, poller = epoll_create1(0);
    epoll_event event{EPOLLIN, {}};
    char byte;
    if (pipe(ends) || epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event)) return -2;
    std::thread waiter([&] { result = epoll_wait(poller, &event, 1, -1); });
    sink = read(gate, &byte, 1);
    sink = write(ends[1], &byte, 1);  // @wake
    waiter.join();
    return result;
}
