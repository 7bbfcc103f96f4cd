// Hot loops, for conditions that are tested inside the program.
#include <array>
#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

// An optimiser must keep the value, in a place that it can name.
#define KEEP(value) asm volatile("" : : "g"(value) : "memory")

enum Colour { RED, GREEN, BLUE };

struct Base {
    int first = 3;
    virtual ~Base() {}
};

struct Node : Base {
    short small = -7;
    unsigned char byte = 200;
    float ratio = 0.5f;
    long values[4] = {5, -6, 7, 1L << 40};
    Colour colour = GREEN;
    Node* next = nullptr;
    unsigned flag : 1;
    long total(long count);
};

long limit = 12;

extern "C" long sum(long count) {
    long total = 0;
    for (long i = 0; i < count; ++i) {
        total += i ^ total >> 3;  // @sum
        KEEP(i);
    }
    return total;  // @summed
}

__attribute__((noinline)) long Node::total(long count) {
    long total = 0;
    for (long i = 0; i < count; ++i) {
        total += i * small + first++;  // @member
        KEEP(i);
    }
    return total;
}

extern "C" long members(long count) { return Node().total(count); }

static long squares(long count) {
    long total = 0;
    for (long i = 0; i < count; ++i) {
        total += i * i;  // @square
        KEEP(i);
    }
    return total;
}

extern "C" long inlined(long count) { return squares(count); }

extern "C" long captures(long count) {
    long total = 0, step = 2;
    std::vector<float> weights{0.5f, 1.5f, 2.5f, 3.5f};
    auto body = [&, step](long i) {
        return total += step * i + weights[i & 3];  // @capture
    };
    for (long i = 0; i < count; ++i) body(i);
    return total;
}

__attribute__((noinline)) long visit(int i, unsigned u, long l, float f, double d, Node* node) {
    long result = i * 31 + u + l + long(f) + node->small;  // @visit
    KEEP(i); KEEP(u); KEEP(l); KEEP(f); KEEP(d); KEEP(node);
    return result;
}

// Each turn has other values. Every third node has a successor.
extern "C" long variety(int count) {
    Node node, other;
    long total = 0;
    std::feclearexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < count; ++i) {
        uint64_t mixed = (i + 1) * 0x9E3779B97F4A7C15;
        node.small = i * 5 - 20, node.byte = mixed >> 8, node.ratio = i * 0.25f, node.colour = Colour(i % 3);
        node.values[i & 3] = 9 - i, node.next = i % 3 ? nullptr : &other;
        total += visit(i, i % 2 ? mixed >> 32 : i, long(mixed) >> i % 4 * 19, i - 4, i == 5 ? NAN : i * 0.5, &node);
    }
    return total % 1000 * 100 + std::fetestexcept(FE_INEXACT | FE_INVALID | FE_DIVBYZERO);
}

std::atomic<long> passes;
std::atomic<bool> is_done;

__attribute__((noinline)) double work(long i, double x) {
    double result = x * 0.5 + i;  // @work
    KEEP(i); KEEP(x);
    return result;
}

// With a count of 0 the threads go on until `is_done`. Gives how many of them have got a wrong result.
extern "C" long crowd(long count) {
    std::vector<std::thread> threads;
    std::atomic<long> wrong(0), started(0);
    for (int number = 0; number < 8; ++number) {
        threads.emplace_back([&] {
            double x = 1, y = 1;
            long i = 0;
            for (++started; started < 8;) std::this_thread::yield();
            for (; count ? i < count : !is_done; ++i) {
                x = work(i, x);  // @call_work
                y = y * 0.5 + i;
            }
            passes += i, wrong += x != y;
        });
    }
    for (auto& thread : threads) thread.join();
    std::printf("%ld passes\n", passes.load());
    std::fflush(stdout);
    return wrong;
}

__attribute__((noinline)) void check(long i) {
    if (i % 1000 == 999) throw std::runtime_error("odd");
}

extern "C" long throwing(long count) {
    long caught = 0;
    for (long i = 0; i < count; ++i) {
        try {
            check(i);  // @throwing
            KEEP(i);
        } catch (const std::exception&) {
            ++caught;
        }
    }
    return caught;
}

extern "C" long crash(long count) {
    static long cell;
    for (long i = 0; i < count; ++i) {
        long* volatile chosen = i == 5000 ? nullptr : &cell;
        long* pointer = chosen;
        *pointer += i;  // @crash
        KEEP(i);
    }
    return cell;
}

// The child walks on where the parent's condition would follow a null pointer.
extern "C" long forking(long count) {
    Node node, *pointer = &node;
    pid_t child = -1;
    int status = -1;
    for (long i = 0; i < count; ++i) {
        if (i == count / 2 && !(child = fork())) pointer = nullptr;
        node.first += i;  // @forking
    }
    if (!child) _exit(7);
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}
