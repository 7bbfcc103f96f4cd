// What a forked child may run into before any Python code of its own.
#include <cstdlib>
#include <pthread.h>
#include <stdexcept>
#include <sys/wait.h>
#include <unistd.h>

static volatile int turns;

static void on_fork() {
    ++turns;  // @on_fork
}

extern "C" int add_handler() { return pthread_atfork(nullptr, nullptr, on_fork); }

static void* count(void*) {
    turns += 2;  // @count
    return nullptr;
}

// The child does as `how` says: 0 counts on a new thread, 1 writes through a null pointer, 2 aborts.
extern "C" int fork_and_wait(int how) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        if (how == 0) pthread_create(&thread, nullptr, count, nullptr), pthread_join(thread, nullptr);
        if (how == 1) *(volatile int*)nullptr = how;  // @fault
        if (how == 2) abort();                        // @abort
        _exit(turns);
    }
    // It must not see its child stopped, either.
    waitpid(child, &status, WUNTRACED);
    return WIFEXITED(status) ? WEXITSTATUS(status) : WIFSIGNALED(status) ? -WTERMSIG(status) : 1000;
}
