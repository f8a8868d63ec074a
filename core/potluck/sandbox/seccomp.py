"""The system calls that a bubblewrap sandbox may not make, as a seccomp filter for x86-64."""

import errno
import socket
import struct

REFUSED = {
    # They hold memory that belongs to no process, and so to no limit.
    "shmget": 29,
    "semget": 64,
    "msgget": 68,
    "memfd_create": 319,
    "memfd_secret": 447,
    # The user's kernel keyring is inherited, whatever the namespaces.
    "add_key": 248,
    "request_key": 249,
    "keyctl": 250,
    # Wide ways into the kernel that no check needs.
    "syslog": 103,
    "perf_event_open": 298,
    "bpf": 321,
    "userfaultfd": 323,
    "io_uring_setup": 425,
}
_SOCKET = 41
_X86_64, _FIRST_X32_CALL = 0xC000003E, 0x40000000
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _NO_SUCH_CALL = 0x7FFF0000, 0x00050000 | errno.ENOSYS


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


def filter_program() -> bytes:
    refuse = _step(_RETURN, _NO_SUCH_CALL)

    def refuse_if(test: int, value: int) -> bytes:
        return _step(test, value, skip_if_false=1) + refuse

    return b"".join(
        [
            _step(_LOAD, _ARCHITECTURE),
            _step(_IF_EQUAL, _X86_64, skip_if_true=1) + refuse,
            _step(_LOAD, _NUMBER),
            refuse_if(_IF_AT_LEAST, _FIRST_X32_CALL),
            *(refuse_if(_IF_EQUAL, number) for number in REFUSED.values()),
            # A virtual machine's sockets to its host are in no network namespace.
            _step(_IF_EQUAL, _SOCKET, skip_if_false=3),
            _step(_LOAD, _FIRST_ARGUMENT),
            refuse_if(_IF_EQUAL, socket.AF_VSOCK),
            _step(_RETURN, _ALLOW),
        ]
    )
