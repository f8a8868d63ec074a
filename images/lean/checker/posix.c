/* The process and descriptor calls that Lean's own library lacks. See Checker/Posix.lean. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <lean/lean.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAILED() lean_io_result_mk_error(lean_decode_io_error(errno, NULL))
#define DONE() lean_io_result_mk_ok(lean_box(0))

lean_obj_res potluck_fork(void) {
    pid_t pid = _Fork(); /* fork() would run libuv's handler, which opens descriptors */
    return pid < 0 ? FAILED() : lean_io_result_mk_ok(lean_box_uint32(pid));
}

lean_obj_res potluck_wait(uint32_t pid) {
    int status;
    if (waitpid(pid, &status, 0) < 0) return FAILED();
    return lean_io_result_mk_ok(
        lean_box_uint32(WIFSIGNALED(status) ? 256 + WTERMSIG(status) : WEXITSTATUS(status)));
}

lean_obj_res potluck_exit(void) { _exit(0); }

lean_obj_res potluck_socket_pair(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) return FAILED();
    lean_object *pair = lean_alloc_ctor(0, 2, 0);
    lean_ctor_set(pair, 0, lean_box_uint32(ends[0]));
    lean_ctor_set(pair, 1, lean_box_uint32(ends[1]));
    return lean_io_result_mk_ok(pair);
}

lean_obj_res potluck_close(uint32_t fd) { return close(fd) < 0 ? FAILED() : DONE(); }

lean_obj_res potluck_read(uint32_t fd, size_t count) {
    lean_object *bytes = lean_alloc_sarray(1, 0, count);
    size_t size = 0;
    while (size < count) {
        ssize_t got = read(fd, lean_sarray_cptr(bytes) + size, count - size);
        if (got <= 0) break;
        size += got;
    }
    lean_sarray_set_size(bytes, size);
    return lean_io_result_mk_ok(bytes);
}

lean_obj_res potluck_write(uint32_t fd, b_lean_obj_arg bytes) {
    for (size_t sent = 0; sent < lean_sarray_size(bytes);) {
        ssize_t put = write(fd, lean_sarray_cptr(bytes) + sent, lean_sarray_size(bytes) - sent);
        if (put < 0) return FAILED();
        sent += put;
    }
    return DONE();
}

/* Children then cannot open this process's memory or descriptors through /proc. */
lean_obj_res potluck_hide_process(void) { return prctl(PR_SET_DUMPABLE, 0) < 0 ? FAILED() : DONE(); }

/* Leaves `channel` as descriptor 3, the standard streams on /dev/null, and nothing else open. */
lean_obj_res potluck_keep_only(uint32_t channel) {
    int null = open("/dev/null", O_RDWR);
    if (null < 0) return FAILED();
    for (int fd = 0; fd < 3; fd++) dup2(null, fd);
    dup2(channel, 3);
    for (int fd = 4; fd < 32; fd++) close(fd);
    return lean_io_result_mk_ok(lean_box_uint32(3));
}

lean_obj_res potluck_start_threads(void) {
    lean_init_task_manager_using(1);
    return DONE();
}

lean_obj_res potluck_stop_threads(void) {
    lean_finalize_task_manager();
    return DONE();
}
