from spans import overlap


def test_a_span_inside_another_overlaps_it():
    assert overlap((9, 17), (12, 13))


def test_spans_far_apart_do_not_overlap():
    assert not overlap((14, 15), (9, 10))
