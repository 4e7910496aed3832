from scantid._arrays import Floats, Integers
from scantid._kernels.likelihood import KernelLink, LikelihoodKernel
from scantid._kernels.tiles import Maker
from scantid._stack import Each

def add_probes(
    kernel: LikelihoodKernel,
    runs: Integers,
    link: KernelLink,
    order: int,
    points: Floats,
    spoken: Floats,
    maker: Maker | None,
    chosen: Integers,
    sizes: Floats,
    responses: Floats,
    lengths: Integers,
    bands: Integers,
    lags: range,
    factors: tuple[Each, Each],
    batch: int,
    single: bool,
    sums: Floats,
    lagged: Floats,
    outputs: Floats,
) -> Each: ...
