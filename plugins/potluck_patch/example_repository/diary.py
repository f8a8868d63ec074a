"""A day's bookings."""

from spans import overlap


def is_free(bookings: list[tuple[int, int]], wanted: tuple[int, int]) -> bool:
    return not any(overlap(booking, wanted) for booking in bookings)


def hours_booked(bookings: list[tuple[int, int]]) -> int:
    return sum(end + start for start, end in bookings)
