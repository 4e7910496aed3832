"""Write csrc/polynomials.h: ``python tools/polynomials.py > csrc/polynomials.h``.

Each polynomial interpolates its function at Chebyshev points. The error printed beside it is
measured with the coefficients rounded to their C type, in exact arithmetic.
"""

import mpmath as mp
import numpy as np

mp.mp.dps = 60


def normal_tail(y):
    if y == 1:
        return mp.npdf(0)
    a = 4 * (1 + y) / (1 - y)
    return mp.erfc(a / mp.sqrt(2)) / 2 * mp.exp(a * a / 2) * (a + 4)


def atanh_ratio(y):
    return 2 * mp.atanh(mp.sqrt(y)) / mp.sqrt(y) if y > 0 else mp.mpf(2)


HALF_LOG2 = mp.log(2) / 2
TABLES = [
    ("EXP", "exp(y)", mp.exp, (-HALF_LOG2, HALF_LOG2), 12, "double"),
    ("LOG", "2 atanh(sqrt y) / sqrt y", atanh_ratio, (0, 0.0295), 8, "double"),
    (
        "NORMAL_TAIL",
        "Phi(-a) exp(a*a/2) (a + 4) at y = (a - 4)/(a + 4)",
        normal_tail,
        (-1, 1),
        24,
        "double",
    ),
]


def declaration(name, meaning, function, interval, terms, ctype):
    low, high = map(mp.mpf, interval)
    rounding, suffix = (np.float64, "") if ctype == "double" else (np.float32, "f")
    rounded = [float(rounding(c)) for c in mp.chebyfit(function, (low, high), terms)]
    points = [low + (high - low) * (k + mp.mpf(0.5)) / 4000 for k in range(4000)]
    error = max(abs(mp.polyval(rounded, y) / function(y) - 1) for y in points)
    body = "".join(f"    {c!r}{suffix},\n" for c in reversed(rounded))
    return (
        f"/* {meaning}, y in [{float(low):.4g}, {float(high):.4g}]. "
        f"Relative error {float(error):.1e}. */\n"
        f"static const {ctype} {name}[{terms}] = {{\n{body}}};\n"
    )


if __name__ == "__main__":
    print("/* Made by tools/polynomials.py. Lowest power first. */\n#pragma once\n")
    print("\n".join(declaration(*table) for table in TABLES), end="")
