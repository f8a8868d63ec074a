"""Functions for tests to call inside the sandbox."""

import os


def process_id_and_sum(*numbers, start=0):
    print("printing does not disturb the reply")
    return [os.getpid(), start + sum(numbers)]


def run(source):
    scope = {}
    exec(source, scope)
    return scope.get("result")
