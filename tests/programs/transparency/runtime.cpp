// What native libraries do behind Python's back. It is called through ctypes.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern "C" {

// Gives 1 when the descriptor is readable, 0 when the time is up, and -1 if the wait was broken off.
int await_readable(int fd, int milliseconds) {
    int poller = epoll_create1(EPOLL_CLOEXEC);
    epoll_event event = {EPOLLIN, {}};
    epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event);
    return epoll_wait(poller, &event, 1, milliseconds);
}

int pass_by(int value) {
    return value + 1;  // @pass_by
}

void store_per_thread(int times) {
    pthread_key_t key;
    pthread_key_create(&key, nullptr);
    for (int time = 0; time < times; time++) pthread_setspecific(key, &key);
}

void buffer_text(const char* path) {
    std::fputs("from C\n", std::fopen(path, "w"));
    std::remove("never");  // @buffered
}

static char* page;

static void unprotect(int, siginfo_t* info, void*) {
    if (info->si_addr == page) {
        mprotect(page, 4096, PROT_READ | PROT_WRITE);
    } else if (std::getenv("GIVE_UP")[0] == 'a') {
        std::abort();
    } else if (std::getenv("GIVE_UP")[0] == 'e') {
        _exit(9);
    } else {
        signal(SIGSEGV, SIG_DFL);
    }
}

// Notices writes by their faults, as a garbage collector may.
int write_guarded(int times) {
    struct sigaction action = {};
    action.sa_sigaction = unprotect;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
    page = static_cast<char*>(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (int time = 0; time < times; time++) {
        mprotect(page, 4096, PROT_READ);
        ++*page;  // @guarded
    }
    return *page;
}

void write_wild(long address) {
    *reinterpret_cast<int*>(address) = 1;  // @wild
}

void survive_and_abort() {
    signal(SIGABRT, [](int) {});
    raise(SIGABRT);
    signal(SIGABRT, SIG_DFL);
    std::abort();  // @abort
}

static int cloned(void*) { return 7; }

// Gives the child's wait status.
int start_child(int way) {
    static char stack[1 << 16];
    int status = -1;
    long pid = way == 0 ? vfork() : way == 1 ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : clone(cloned, stack + sizeof stack, SIGCHLD, nullptr);  // @start
    if (pid == 0) {  // @started
        _exit(7);
    }
    waitpid(pid, &status, 0);
    return status;
}
}
