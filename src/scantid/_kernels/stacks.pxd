# A number, a vector or a matrix for each lane. Strides count entries, and those of a row adjoin.
cdef struct Stacked:
    double *data
    Py_ssize_t apart, pitch, rows, columns


cdef inline double *at(Stacked array, Py_ssize_t lane, Py_ssize_t row) noexcept nogil:
    return array.data + lane * array.apart + row * array.pitch


cdef class Lanes:
    cdef Py_ssize_t count
    cdef const unsigned char *live
    cdef tuple shape
    cdef list held
    cdef Stacked view(self, array, int axes) except *
    cdef Stacked read(self, array, int axes, bint integers=*) except *
    cdef object make(self, Stacked *out, tuple shape)
