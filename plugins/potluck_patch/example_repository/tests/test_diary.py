from diary import hours_booked, is_free


def test_a_meeting_can_start_as_another_ends():
    assert is_free([(9, 10)], (10, 11))


def test_hours_are_added_up():
    assert hours_booked([(9, 10), (13, 16)]) == 4
