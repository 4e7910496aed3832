"""Write csrc/polynomials.h: ``python tools/polynomials.py > csrc/polynomials.h``.

The error printed beside each approximation is measured in exact arithmetic, with the
coefficients rounded to their C type.
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 80


def points(low, high, count):
    return [
        low + (high - low) * (1 + mp.cospi(mp.mpf(2 * k + 1) / count / 2)) / 2 for k in range(count)
    ]


def declaration(name, coefficients, ctype="double"):
    suffix = "f" if ctype == "float" else ""
    body = "".join(f"    {c!r}{suffix},\n" for c in reversed(coefficients))
    return f"static const {ctype} {name}[{len(coefficients)}] = {{\n{body}}};\n"


def polynomial(name, meaning, function, low, high, terms, ctype="double"):
    """Interpolation at Chebyshev points."""
    rounding = np.float32 if ctype == "float" else np.float64
    rounded = [float(rounding(c)) for c in mp.chebyfit(function, (low, high), terms)]
    error = max(abs(mp.polyval(rounded, y) / function(y) - 1) for y in points(low, high, 2000))
    comment = f"/* {meaning}, y in [{low}, {high}]. Relative error {float(error):.1e}. */\n"
    return comment + declaration(name, rounded, ctype)


def normal_tail(terms):
    """A ratio of polynomials, by least squares reweighted with the last denominator."""

    def function(a):
        return mp.erfc(a / mp.sqrt(2)) / 2 * mp.exp(a * a / 2)

    grid = [4 * y / (1 - y) for y in points(0, 1, 80)]
    below = [(a + 4) ** terms for a in grid]
    for _ in range(4):
        rows, right = [], []
        for a, weight in zip(grid, below, strict=True):
            powers = [a**k / weight for k in reversed(range(terms))]
            rows.append([power / function(a) for power in powers] + [-power for power in powers])
            right.append(a**terms / weight)
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix(right))[0])
        top, bottom = solution[:terms], [1, *solution[terms:]]
        below = [mp.polyval(bottom, a) for a in grid]
    top, bottom = [float(c) for c in top], [float(c) for c in bottom]
    error = max(
        abs(mp.polyval(top, a) / mp.polyval(bottom, a) / function(a) - 1)
        for a in (4 * y / (1 - y) for y in points(0, 1, 2000))
    )
    comment = f"/* Phi(-a) exp(a*a/2) as a ratio, a >= 0. Relative error {float(error):.1e}. */\n"
    return comment + declaration("TAIL_TOP", top) + declaration("TAIL_BOTTOM", bottom)


def atanh_ratio(y):
    return 2 * mp.atanh(mp.sqrt(y)) / mp.sqrt(y) if y > 0 else mp.mpf(2)


if __name__ == "__main__":
    parts = [
        "/* Made by tools/polynomials.py. Lowest power first. */\n#pragma once\n",
        polynomial("EXP2", "2^y", lambda y: 2 ** mp.mpf(y), -0.5, 0.5, 11),
        polynomial("LOG", "2 atanh(sqrt y) / sqrt y", atanh_ratio, 0, 0.0295, 7),
        normal_tail(10),
        polynomial("MANTISSA", "2^(y-1)", lambda y: 2 ** mp.mpf(y - 1), 1, 2, 4, "float"),
    ]
    print("\n".join(parts), end="")
