from support.paying import clock, home, hosted, models  # noqa: F401
