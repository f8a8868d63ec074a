"""Amounts, as people write and read them. Sums are kept in whole millionths of a dollar."""

import re
from decimal import Decimal

MICROS = 10**6
MOST_DOLLARS = 10**6


def parse_dollars(value: object) -> Decimal:
    text = f"{Decimal(str(value)):f}" if isinstance(value, float) else str(value)
    number = re.sub(r"(?i)^\s*(us\$|usd|\$)?\s*|\s*(usd|\$)?\s*$", "", text)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        thousands, decimal = number.replace(",", ""), number.replace(",", ".")
        raise ValueError(f"{number} can be read two ways; write {thousands} or {decimal}")
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+", number):
        number = number.replace(",", "")
    if not re.fullmatch(r"\d+([.,]\d*)?|[.,]\d+", number):
        raise ValueError("write an amount in US dollars, zero or more, such as 5 or 2.50")
    if (amount := Decimal(number.replace(",", "."))) > MOST_DOLLARS:
        raise ValueError(f"write an amount up to {MOST_DOLLARS}")
    return amount


def to_micros(amount: Decimal | float) -> int:
    return int(Decimal(str(amount)) * MICROS)


def show_dollars(micros: float) -> str:
    """Cents, with more places for an amount that would round to next to nothing."""
    amount = micros / MICROS
    is_small = 0 < amount < 0.1 and micros % 10_000
    return f"${amount:.{6 if amount < 0.0001 else 4}f}" if is_small else f"${amount:,.2f}"
