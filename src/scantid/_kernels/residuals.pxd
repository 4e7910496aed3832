# What decisions leave over, in units of half the distance between neighbouring symbols.
#
# A residual beyond 1 is an overshoot: it would have made an error, had there been a symbol on that
# side. One beyond 0.7 is far, and points inwards or outwards from the middle of the signal's range.
# The squares, cut at the most that a closed eye leaves, are added up over each spell of symbols.

cdef enum:
    SPELL = 16


cdef struct Tails:
    Py_ssize_t overshoots, inwards, outwards


cdef inline double folded_square(double residual, double mean, double most, Tails *tails) noexcept nogil:
    cdef double square = residual * residual
    if square > 0.49:
        tails.overshoots += square > 1
        tails.inwards += residual * mean < 0
        tails.outwards += residual * mean > 0
    return square if square < most else most
