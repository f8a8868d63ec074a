import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from potluck.errors import InputError
from potluck_patch import diffs, scope

texts = st.lists(
    st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "-- a/x\n", "\f", "é", "\\ "]), min_size=1
).map("".join)
trees = st.dictionaries(st.sampled_from(["x.py", "in/y.py", "a b.txt", "é.py"]), texts)


@settings(max_examples=60)
@given(trees, trees)
def test_a_diff_gives_the_same_files_here_as_under_git(tmp_path_factory, before, after):
    diff = diffs.make(before, {path: after.get(path) for path in before | after})
    applied = before | diffs.apply(before, diff)
    assert {path: text for path, text in applied.items() if text is not None} == after
    folder = tmp_path_factory.mktemp("git")
    (folder / "in").mkdir()
    for path, text in before.items():
        (folder / path).write_bytes(text.encode())
    subprocess.run(["git", "apply", "--allow-empty"], input=diff.encode(), cwd=folder, check=True)
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    assert {str(path.relative_to(folder)): path.read_bytes().decode() for path in files} == after


HEADER = "--- a/x\n+++ b/x\n"
HUNK = "@@ -1,2 +1,2 @@\n-a\n+b\n z\n"


def test_the_diff_that_the_next_test_spoils_is_sound():
    assert diffs.apply({"x": "a\nz\n"}, HEADER + HUNK) == {"x": "b\nz\n"}


@pytest.mark.parametrize(
    "diff",
    [
        "diff --git a/x b/x\nold mode 100644\nnew mode 120000\n" + HEADER + HUNK,
        "--- a/x\n+++ b/y\n" + HUNK,
        HEADER,
        HEADER + HUNK + "+unshown\n",
        HEADER + HUNK + HUNK,
        HEADER + HUNK + HEADER + HUNK,
        HEADER + "@@ -1,2 +1 @@\n-a\n+b\n",
        HEADER + "@@ -2 +2 @@\n-a\n+b\n",
        HEADER + "@@ -9,0 +9 @@\n+b\n",
        HEADER + "@@ -1,2 +1,2 @@\n-a\n+# \n\\ No newline at end of file\n z\n",
        HEADER + "@@ -1 +1 @@\n-a\n+b\n",
        HEADER + HUNK.replace("+1,2", "+2,2"),
        "--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+b\n",
        "--- a/x\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n",
    ],
)
def test_a_diff_that_does_more_or_less_than_it_shows_is_refused(diff):
    with pytest.raises(InputError):
        diffs.apply({"x": "a\nz\n"}, diff)


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("src", "src/a/b.py", "src2/b.py"),
        ("./src/", "src/b.py", "b.py"),
        ("src/*.py", "src/b.py", "src/a/b.py"),
        ("src/**/*.py", "src/b.py", "src/a/b.txt"),
        ("**/test_*.py", "a/b/test_c.py", "a/b/c.py"),
        ("pages/[id].py", "pages/[id].py", "pages/x.py"),
    ],
)
def test_a_pattern_names_files_and_folders(pattern, inside, outside):
    assert scope.matches(inside, [pattern])
    assert not scope.matches(outside, [pattern, ""])
