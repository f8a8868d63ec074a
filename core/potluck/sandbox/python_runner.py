"""The sandbox's side of `potluck.sandbox.python`. It uses only the standard library."""

import json
import os
import sys
from types import ModuleType


def sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data


def answer(request: bytes) -> str:
    try:
        module, name, args, kwargs = json.loads(request)
        return json.dumps({"result": getattr(sys.modules[module], name)(*args, **kwargs)})
    except ValueError as error:
        return json.dumps({"invalid": str(error)})
    except MemoryError:
        return json.dumps({"failed": "ran out of memory"})
    except Exception as error:
        return json.dumps({"failed": f"crashed with {type(error).__name__}: {error}"})


def serve() -> None:
    # Keep the frames apart from whatever the functions print or read.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for name, source in json.loads(sys.argv[1]).items():
        sys.modules[name] = ModuleType(name)
        exec(compile(source, name, "exec"), vars(sys.modules[name]))
    reply = b""
    while True:
        replies.write(sized(reply))
        replies.flush()
        if not (size := requests.read(4)):
            os._exit(0)  # without waiting for threads that a stranger's code left running
        reply = sized(answer(requests.read(int.from_bytes(size, "little"))[4:]).encode())


if __name__ == "__main__":
    serve()
