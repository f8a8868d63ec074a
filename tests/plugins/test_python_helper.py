import pytest

from potluck.errors import InputError, LimitError
from potluck.replies import code_blocks, fenced, last_code_block
from potluck.sandbox import Limits, Python, Sandboxes
from support.sandboxed_functions import process_id_and_sum, run

COUNT_RUNS = "import sys; result = sys.runs = getattr(sys, 'runs', 0) + 1"


def test_a_warm_process_is_kept_and_a_strangers_code_gets_a_fresh_one(backend):
    with Sandboxes() as sandboxes:
        python = Python(sandboxes)
        assert python.call(process_id_and_sum, 1, 2, start=10)[1] == 13
        assert [python.call(run, COUNT_RUNS) for _ in range(2)] == [1, 2]
        assert [python.call_once(run, COUNT_RUNS) for _ in range(2)] == [1, 1]
        assert python.call_once(run, "result = open('/tmp/file', 'w').write('text')") == 4


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("raise ValueError('bad unit')", InputError, "^bad unit$"),
        ("1 / 0", LimitError, "ZeroDivisionError"),
        ("result = bytearray(2**30)", LimitError, "memory"),
        ("import os; os._exit(7)", LimitError, "exit code 7"),
        ("import os; os.write(4, b'noise'); os._exit(0)", LimitError, "no answer"),
    ],
)
def test_trouble_in_the_function_is_an_error_that_names_it(sandboxes, source, error, message):
    with pytest.raises(error, match=message):
        Python(sandboxes, limits=Limits(memory_mb=200)).call_once(run, source)


def test_a_function_that_never_returns_is_stopped(sandboxes):
    with pytest.raises(LimitError, match="out of time"):
        Python(sandboxes, seconds=0.3).call_once(run, "import time; time.sleep(60)")


def test_text_survives_being_fenced_whatever_it_holds():
    text = "a\n```python\nb\n```\n"
    assert code_blocks(f"`file.md`\n\n{fenced(text)}\nDone.") == [("`file.md`", text)]
    assert last_code_block("```\nfirst\n```\r\nor\r\n```text\r\nsecond\r\n```") == "second"
    assert last_code_block(" bare ") == "bare"
