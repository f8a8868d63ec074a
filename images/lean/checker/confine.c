/* Limits and system-call filters for the processes that run strangers' Lean. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <lean/lean.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FAILED() lean_io_result_mk_error(lean_decode_io_error(errno, NULL))
#define DONE() lean_io_result_mk_ok(lean_box(0))

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define REFUSE RETURN(SECCOMP_RET_ERRNO | EPERM)
#define ON(call, length) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, length)
#define ALLOW(call) ON(call, 1), RETURN(SECCOMP_RET_ALLOW)
#define ALLOW_IF(call, argument, mask, value)                                        \
    ON(call, 5), LOAD(args[argument]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),    \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(SECCOMP_RET_ALLOW), REFUSE

/* What computing needs. A filter cannot see clone3's flags; on ENOSYS the C library uses clone. */
#define COMPUTING                                                                                \
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), REFUSE, LOAD(nr),  \
        ALLOW(futex), ALLOW(read), ALLOW(write), ALLOW(close), ALLOW(mmap), ALLOW(munmap),       \
        ALLOW(mprotect), ALLOW(madvise), ALLOW(mremap), ALLOW(brk), ALLOW(exit),                 \
        ALLOW(exit_group), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn),      \
        ALLOW(sigaltstack), ALLOW(getpid), ALLOW(gettid), ALLOW(clock_gettime),                  \
        ALLOW(clock_nanosleep), ALLOW(nanosleep), ALLOW(sched_yield), ALLOW(sched_getaffinity),  \
        ALLOW(getrandom), ALLOW(getrusage), ALLOW(set_robust_list), ALLOW(rseq), ON(clone3, 1),  \
        RETURN(SECCOMP_RET_ERRNO | ENOSYS)

#define NAMESPACES                                                                     \
    (CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |        \
     CLONE_NEWUTS | CLONE_NEWCGROUP)

static lean_obj_res install(struct sock_filter *rules, size_t bytes) {
    struct sock_fprog program = {bytes / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) return FAILED();
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0 ? FAILED() : DONE();
}

/* A goal's process may also read files, and fork and confine a child for each candidate.
   /dev/null is the one thing that it opens for writing: nothing else exists that it could. */
lean_obj_res potluck_confine_goal(void) {
    struct sock_filter rules[] = {
        COMPUTING,
        ALLOW_IF(clone, 0, NAMESPACES | CLONE_PARENT, 0),
        ALLOW_IF(openat, 2, O_CREAT | O_TMPFILE, 0),
        ALLOW_IF(prlimit64, 0, ~0u, 0),
        ALLOW_IF(prctl, 0, ~0u & ~(PR_SET_NO_NEW_PRIVS | PR_SET_SECCOMP), 0),
        ALLOW(fstat), ALLOW(newfstatat), ALLOW(lseek), ALLOW(dup2), ALLOW(socketpair),
        ALLOW(wait4), ALLOW(timer_create), ALLOW(timer_settime),
        REFUSE,
    };
    return install(rules, sizeof rules);
}

/* A candidate's process gets threads, but no process, file, signal or change of limits. */
lean_obj_res potluck_confine_candidate(void) {
    struct sock_filter rules[] = {COMPUTING, ALLOW_IF(clone, 0, CLONE_THREAD, CLONE_THREAD), REFUSE};
    return install(rules, sizeof rules);
}

/* Has the kernel kill this process after `milliseconds`, or never when that is 0. */
lean_obj_res potluck_set_deadline(uint32_t milliseconds) {
    static timer_t timer;
    static pid_t owner; /* timers do not survive a fork */
    struct sigevent kill = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (owner != getpid() && timer_create(CLOCK_MONOTONIC, &kill, &timer) < 0) return FAILED();
    owner = getpid();
    struct itimerspec when = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000000L}};
    return timer_settime(timer, 0, &when, NULL) < 0 ? FAILED() : DONE();
}

/* The limit is relative because a warm process has already reserved far more than it uses. */
lean_obj_res potluck_limit_growth(uint32_t megabytes) {
    unsigned long pages;
    struct rlimit limit;
    FILE *usage = fopen("/proc/self/statm", "r");
    if (!usage || fscanf(usage, "%*u %*u %*u %*u %*u %lu", &pages) != 1) return FAILED();
    fclose(usage);
    getrlimit(RLIMIT_DATA, &limit);
    rlim_t wanted = pages * getpagesize() + ((rlim_t)megabytes << 20);
    if (wanted < limit.rlim_max) limit.rlim_max = wanted;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_DATA, &limit) < 0 ? FAILED() : DONE();
}
