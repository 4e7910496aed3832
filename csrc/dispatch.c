#include "scantid.h"

extern const st_kernels st_table_baseline, st_table_avx2, st_table_avx512;

const st_kernels *st_supported(int rank)
{
    if (rank == 0)
        return &st_table_baseline;
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return NULL;
    if (rank == 1)
        return &st_table_avx2;
    if (rank == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        return &st_table_avx512;
#endif
    return NULL;
}
