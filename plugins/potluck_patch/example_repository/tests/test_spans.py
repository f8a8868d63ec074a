from spans import overlap


def test_spans_that_share_an_hour_overlap():
    assert overlap((9, 11), (10, 12))


def test_spans_that_only_touch_do_not():
    assert not overlap((9, 10), (10, 11))
