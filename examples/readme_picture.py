"""Draw the README's picture: ``python examples/readme_picture.py docs``."""

import sys
from pathlib import Path

import numpy as np

from scantid import lags
from scantid import quantized as qz

u, k = np.random.default_rng(0).standard_normal(20_000), np.arange(24)
theta = 0.85**k * np.sin(0.5 * k + 0.4)
bits = qz.simulate(lags(u, 24), theta, qz.Comparator("above", 0.5, 1.0, 0.1), rng=1)
figure = qz.fit(lags(u, 24), bits, qz.Comparator("above", 0.5, offset=0.0)).plot()
figure.savefig(Path(sys.argv[1] if len(sys.argv) > 1 else ".") / "fit.png", dpi=90)
