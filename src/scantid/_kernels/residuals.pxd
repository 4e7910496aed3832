# What decisions leave over, in units of half the distance between neighbouring symbols.
#
# A residual beyond 1 is an overshoot: it would have made an error, had there been a symbol on that
# side. The squares, cut at the most that a closed eye leaves, are added up over each spell of consecutive symbols.

cdef enum:
    SPELL = 16


cdef inline double folded_square(double residual, double most, Py_ssize_t *overshoots) noexcept nogil:
    cdef double square = residual * residual
    overshoots[0] += square > 1
    return square if square < most else most
