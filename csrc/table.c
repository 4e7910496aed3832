#include "vector.h"

#define QUOTE_(word) #word
#define QUOTE(word) QUOTE_(word)
#define ENTRY(result, name, arguments) KERNEL(name),

const st_kernels KERNEL(table) = {QUOTE(ST_ISA), LANES, ST_KERNELS(ENTRY)};
