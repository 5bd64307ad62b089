"""The compiled loop that parses lines of events."""

import numpy as np

from evslomo.core.compiled import compiled

_CR, _LF, _TAB, _SPACE, _QUOTE, _HASH, _PERCENT, _SLASH = b'\r\n\t "#%/'
_ZERO, _NINE, _POINT, _COMMA, _PLUS, _MINUS, _A, _E, _Z = b"09.,+-aez"
_LOWER_CASE = 0x20
_TRUE, _FALSE, _ON, _OFF = (int.from_bytes(word) for word in (b"true", b"false", b"on", b"off"))
_ENDS_CELLS = np.isin(np.arange(256), (_LF, _CR, _HASH))
_TENS = 10 ** np.arange(19)
_NO_NUMBER = 9999


@compiled
def parse_events(
    data: np.ndarray, separator: int, roles: np.ndarray, power: int,
    xy: np.ndarray, t: np.ndarray, p: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Fill the columns up to the first bad line. Returns the numbers of events and bytes done.

    `data` ends with a line end, which stops every inner loop. `roles` has 0 to 3 at the columns
    x, y, t and p, and -1 at others. Times are scaled by 10 ** `power`, in integers. The helpers
    are nested because passing them `data` would cost more than their work.
    """

    def at(i: int) -> int:
        return data[np.uint64(i)]

    def after_padding(i: int) -> int:
        while at(i) <= _QUOTE and (
            at(i) == _SPACE or at(i) == _QUOTE or (at(i) == _TAB and separator != _TAB)
        ):
            i += 1
        return i

    def after_cell(i: int) -> int:
        stop = _QUOTE if data[i - 1] == _QUOTE else separator
        while at(i) not in (stop, _LF, _CR) and not (stop == _SPACE and at(i) == _TAB):
            i += 1
        return i

    def more_digits(i: int, value: int) -> tuple[int, int, int]:
        """The end of a run of digits, the value with them, and how many did not fit in it."""
        dropped = 0
        while _ZERO <= at(i) <= _NINE:
            if value < 9 * 10**17:
                value = value * 10 + (at(i) - _ZERO)
            else:
                dropped += 1
            i += 1
        return i, value, dropped

    def truth(i: int) -> tuple[int, int, int]:
        word = 0
        while _A <= at(i) | _LOWER_CASE <= _Z and word < 2**40:
            i, word = i + 1, word << 8 | at(i) | _LOWER_CASE
        known = word in (_TRUE, _FALSE, _ON, _OFF)
        return i, int(word in (_TRUE, _ON)), 0 if known else _NO_NUMBER

    def number(start: int) -> tuple[int, int, int]:
        """The end of a number or truth value, and its value as digits * 10 ** exponent."""
        first = start + (at(start) == _MINUS or at(start) == _PLUS)
        i, digits, exponent = more_digits(first, 0)
        if at(i) == _POINT or (
            at(i) == _COMMA and (separator != _COMMA or data[start - 1] == _QUOTE)
        ):
            end, digits, dropped = more_digits(i + 1, digits)
            i, first, exponent = end, first + 1, exponent - (end - i - 1 - dropped)
        if i == first:
            return truth(start)
        if at(i) | _LOWER_CASE == _E:
            first = i + 1 + (at(i + 1) == _MINUS or at(i + 1) == _PLUS)
            i, shift, _ = more_digits(first, 0)
            exponent += -shift if at(first - 1) == _MINUS else shift
            exponent = exponent if first < i <= first + 3 else _NO_NUMBER
        return i, -digits if at(start) == _MINUS else digits, exponent

    n, i = 0, 0
    while i < len(data):
        line, column, found = i, 0, 0
        i = after_padding(i)
        comment = at(i) == _PERCENT or at(i) == _SLASH
        while not (comment or _ENDS_CELLS[at(i)]):
            role = roles[column] if column < len(roles) else 4
            if at(i) == separator:
                pass
            elif role < 0:
                i = after_cell(i)
            else:
                i, digits, exponent = number(i)
                if role == 4 or exponent == _NO_NUMBER:
                    return n, line
                if role < 2:
                    xy[role, n] = digits * 10.0**exponent if exponent else digits
                elif role == 2:
                    t[n] = _whole(digits, exponent + power)
                elif abs(_whole(digits, exponent)) <= 1:
                    p[n] = (digits > 0) - (digits < 0)
                else:
                    return n, line
                found += 1
            end, i = i, after_padding(i)
            if at(i) == separator:
                i = after_padding(i + 1)
            elif not (_ENDS_CELLS[at(i)] or (separator == _SPACE and i > end)):
                return n, line
            column += 1
        if 0 < found < 4:
            return n, line
        n += found == 4
        while at(i) != _LF and at(i) != _CR:
            i += 1
        i += 1
    return n, i


@compiled
def _whole(digits: int, exponent: int) -> int:
    """digits * 10 ** exponent, rounded; 2 ** 62 if it is larger."""
    if exponent == 0:
        return digits
    if -len(_TENS) < exponent < 0:
        return (digits + _TENS[-exponent] // 2) // _TENS[-exponent]
    rough = digits * 10.0 ** min(exponent, 99)
    if abs(rough) >= 2.0**62:
        return 2**62
    return digits * _TENS[exponent] if 0 < exponent < len(_TENS) else round(rough)
