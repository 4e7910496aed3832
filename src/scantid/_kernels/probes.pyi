from scantid._arrays import Floats, Integers
from scantid._kernels.likelihood import KernelLink, LikelihoodKernel

def add_probes(
    kernel: LikelihoodKernel,
    runs: Integers,
    link: KernelLink,
    order: int,
    point: Floats,
    columns: int,
    chosen: Integers,
    sizes: Floats,
    bands: Integers,
    lags: range,
    factors: tuple[float, float],
    batch: int,
    sums: Floats,
    traces: Floats,
    outputs: Floats,
) -> float: ...
