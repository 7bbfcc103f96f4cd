// Runs a command under one of the restrictions that kernels and their security policies impose.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <string>
#include <vector>

namespace {

using Rules = std::vector<sock_filter>;

sock_filter load(unsigned offset) { return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset); }
sock_filter argument(unsigned number) { return load(offsetof(seccomp_data, args) + 8 * number); }
// Skips so many rules unless the test holds.
sock_filter require(unsigned short test, unsigned value, unsigned char skipped) {
    return BPF_JUMP(static_cast<unsigned short>(BPF_JMP | test | BPF_K), value, 0, skipped);
}

bool deny(Rules tests, unsigned error) {
    tests.insert(tests.begin(), load(offsetof(seccomp_data, nr)));
    tests.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
    tests.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    sock_fprog filter = {static_cast<unsigned short>(tests.size()), tests.data()};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

bool impose(const std::string& name) {
    if (name == "mdwe") {
        // PR_SET_MDWE came with Linux 6.3. Before that, systemd uses this filter to the same end.
        return prctl(65, 1, 0, 0, 0) == 0 ||
               deny({require(BPF_JEQ, SYS_mprotect, 3), argument(2), require(BPF_JSET, PROT_EXEC, 1)}, EPERM);
    }
    if (name == "execmem") {
        return deny({require(BPF_JEQ, SYS_mmap, 5), argument(2), require(BPF_JSET, PROT_EXEC, 3), argument(3),
                     require(BPF_JSET, MAP_ANONYMOUS, 1)},
                    EACCES);
    }
    if (name == "force_override") {
        // As with proc_mem.force_override=ptrace, a write to /proc/PID/mem fails. Its offset is an address.
        return deny({require(BPF_JEQ, SYS_pwrite64, 3), argument(3), require(BPF_JGT, 0, 1)}, EIO);
    }
    // The last call that Linux 4.18 has is rseq.
    return name == "4.18" && deny({require(BPF_JGT, SYS_rseq, 1)}, ENOSYS);
}

}  // namespace

int main(int, char** argv) {
    if (impose(argv[1])) {
        execv(argv[2], argv + 2);
    }
    perror("restrict");
    return 1;
}
