"""Records of one small system, each sound or flawed in one way. None is made by scantid."""

from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

from scantid import lags
from scantid import quantized as qz

TAPS = np.array([0.9, 0.7, -0.3, 0.2])
THRESHOLD, NOISE, ROWS = 0.4, 0.6, 40_000
EDGES = np.linspace(-1.8, 1.8, 7)
SCALED = qz.Comparator("above", noise_scale=NOISE)
PLACED = qz.Comparator("above", THRESHOLD, NOISE)


@dataclass
class Case:
    """The arguments of a fit, and the taps that it should find."""

    u: np.ndarray
    readings: np.ndarray
    sensor: object = SCALED
    taps: np.ndarray = field(default_factory=TAPS.copy)
    term: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    as_matrix: bool = False

    def fit(self):
        inputs = self.u.shape[1] if self.u.ndim == 2 else 1
        term = lags(self.u, len(self.taps) // inputs, **self.term)
        rows = np.asarray(term) if self.as_matrix else term
        return qz.fit(rows, self.readings, self.sensor, **self.options)


def noise(rng, n, pole=0.0):
    """Of unit variance, with one pole."""
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(n + 2000))[2000:]


def flipped(rng, bits, flips):
    up, down = flips if isinstance(flips, tuple) else (flips, flips)
    return bits ^ (rng.random(len(bits)) < np.where(bits, down, up))


def record(
    rng, n=ROWS, *, u=None, pole=0.0, colour=0.0, response=TAPS, actuator=None, gain=1.0, added=0.0,
    scale=NOISE, threshold=THRESHOLD, flips=0.04, edges=None, **case,
):  # fmt: skip
    u = noise(rng, n, pole) if u is None else u
    output = gain * lfilter(response, 1, actuator(u) if actuator else u) + added
    output += scale * noise(rng, len(u), colour)
    if edges is not None:
        return Case(u, np.searchsorted(edges, output), **{"sensor": qz.Quantizer(edges)} | case)
    return Case(u, flipped(rng, output > threshold, flips), **case)


def latching(rng, band, n=ROWS, colour=0.0, **case):
    """The last bit moves the threshold by half the band."""
    u, last, bits = noise(rng, n), False, []
    for y in (lfilter(TAPS, 1, u) + NOISE * noise(rng, n, colour) - THRESHOLD).tolist():
        bits.append(last := y > (-band / 2 if last else band / 2))
    return Case(u, np.array(bits), **case)


def loop(rng, colour, feedback, n=ROWS):
    """Each bit pushes the next input the other way."""
    u, bits, state = [], [], [0.0] * 4
    push, (a, b, c, d) = 0.0, TAPS.tolist()
    for drive, e in zip(
        noise(rng, n).tolist(), (NOISE * noise(rng, n, colour)).tolist(), strict=True
    ):
        bits.append(a * state[0] + b * state[1] + c * state[2] + d * state[3] + e > THRESHOLD)
        push = -0.8 if bits[-1] else 0.8
        u.append(drive + push)
        state = [u[-1], *state[:3]]
    return Case(np.array(u), np.array(bits), term={"delay": 1, "feedback": feedback})


def changed(case, *, u=None, readings=None):
    """The case with a function applied to its input or its readings."""
    case.u = u(case.u) if u else case.u
    case.readings = readings(case.readings) if readings else case.readings
    return case


def marked(rng, values, marker, count):
    values = values.astype(float)
    values[rng.choice(len(values), count, replace=False)] = marker
    return values


def two_inputs(rng, second=TAPS[::-1], n=ROWS):
    v = noise(rng, n, 0.5)
    case = record(rng, n, added=lfilter(second, 1, v), taps=np.r_[TAPS, TAPS[::-1]])
    return changed(case, u=lambda u: np.column_stack([u, v]))


def ramp(low, high, n=ROWS):
    return np.linspace(low, high, n)


def during(rng, share, n=ROWS):
    """One stretch, of this share of the record."""
    start = rng.integers(int(n * (1 - share)))
    return (start <= np.arange(n)) & (np.arange(n) < start + share * n)


def bursts(rng, n):
    """Ten, of 300 rows each."""
    return np.isin(np.arange(n) // 300, rng.choice(n // 300, 10, replace=False))


def held(readings, fresh):
    """Each reading stands until the next fresh one."""
    return readings[np.maximum.accumulate(fresh * np.arange(len(fresh)))]


DECAY = 0.5 * 0.85 ** np.arange(40)
SOUND = {
    "white": record,
    "300 rows": lambda r: record(r, 300, flips=0.0, sensor=qz.Comparator("above", None, NOISE, 0.0)),
    "1,000 rows": lambda r: record(r, 1000),
    "300,000 rows": lambda r: record(r, 300_000),
    "coloured input": lambda r: record(r, pole=0.9),
    "coloured noise": lambda r: record(r, colour=0.9),
    "both coloured, 8,000 rows": lambda r: record(r, 8000, pole=0.9, colour=0.9),
    "both coloured, 1,000 rows": lambda r: record(r, 1000, pole=0.8, colour=0.8),
    "both coloured, a matrix": lambda r: record(r, 10_000, pole=0.9, colour=0.9, as_matrix=True),
    "slow noise": lambda r: record(r, pole=0.9, colour=0.98),
    "slow noise, 10,000 rows": lambda r: record(r, 10_000, colour=0.97),
    "no flips": lambda r: record(r, flips=0.0),
    "no flips, stated": lambda r: record(r, flips=0.0, sensor=qz.Comparator("above", THRESHOLD, NOISE, 0.0)),
    "many flips": lambda r: record(r, flips=0.25),
    "weak signal": lambda r: record(r, 5000, response=TAPS / 4, taps=TAPS / 4, flips=0.1),
    "rare crossings": lambda r: record(r, threshold=3.0, flips=0.0),
    "binary input": lambda r: record(r, u=np.sign(noise(r, ROWS, 0.7))),
    "sparse input": lambda r: record(r, u=2.0 * (r.random(ROWS) < 0.01)),
    "heavy-tailed input": lambda r: record(r, u=r.standard_t(2, ROWS)),
    "a burst of input": lambda r: record(r, u=noise(r, ROWS) * during(r, 0.1), sensor=PLACED),
    "bursts of input": lambda r: record(r, u=noise(r, 200_000) * bursts(r, 200_000), sensor=PLACED),
    "steps of input, a quiet sensor": lambda r: record(r, u=noise(r, ROWS // 8).repeat(8), scale=0.05, flips=0.0, sensor=qz.Comparator("above", None, 0.05)),
    "gaps": lambda r: changed(record(r), readings=lambda y: np.where(during(r, 0.5), np.nan, y)),
    "two inputs": two_inputs,
    "dither": lambda r: record(r, threshold=(d := r.uniform(-3, 3, ROWS)), sensor=qz.Comparator("above", d)),
    "three bits": lambda r: record(r, 10_000, edges=EDGES),
    "40 taps and a prior": lambda r: record(
        r, 600, response=DECAY, taps=DECAY, sensor=qz.Comparator("above", THRESHOLD, NOISE, 0.04),
        options={"prior": qz.SmoothDecay()},
    ),
    "closed loop, stated": lambda r: loop(r, 0.0, True, 10_000),
    "unequal flips": lambda r: record(r, flips=(0.02, 0.25)),
    "an offset": lambda r: record(r, added=20.0, threshold=20.4, sensor=qz.Comparator("above", 20.4, NOISE)),
    "an offset, three bits": lambda r: record(r, 10_000, added=0.7, edges=EDGES),
    "hysteresis": lambda r: latching(r, 0.6),
    "a faint tail": lambda r: record(r, 300_000, response=np.r_[TAPS, 0.01, 0.01]),
    "a faint drift": lambda r: record(r, 300_000, added=ramp(-0.03, 0.03, 300_000)),
}  # fmt: skip

# The check that should fail, and the record.
FLAWED = {
    "slow tail": ("tail", lambda r: record(r, response=np.r_[TAPS, 0.05 * 0.96 ** np.arange(150)])),
    "short tail": ("tail", lambda r: record(r, response=np.r_[TAPS, 0.12])),
    "tail, 2,000 rows": ("tail", lambda r: record(r, 2000, pole=0.8, response=np.r_[TAPS, 0.3 * 0.8 ** np.arange(30)])),
    "tail of a second input": ("tail", lambda r: two_inputs(r, np.r_[TAPS[::-1], 0.3, 0.2])),
    "far echo": ("tail", lambda r: record(r, response=np.r_[TAPS, np.zeros(r.integers(20, 1000)), 0.25])),
    "ringing": ("tail", lambda r: record(r, response=np.r_[TAPS, 0.08 * (-0.97) ** np.arange(150)])),
    "echo, in bursts of input": ("tail", lambda r: record(r, u=noise(r, 200_000) * bursts(r, 200_000), response=np.r_[TAPS, np.zeros(30), 0.7], sensor=PLACED)),
    "tail, one reading in 300": ("tail", lambda r: changed(record(r, 300_000, response=np.r_[TAPS, DECAY]), readings=lambda y: np.where(np.arange(len(y)) % 300, np.nan, y))),
    "logged early": ("lead", lambda r: changed(record(r), readings=lambda y: np.roll(y, -1))),
    "logged far too early": ("lead", lambda r: changed(record(r), readings=lambda y: np.roll(y, -r.integers(6, 200)))),
    "closed loop, unstated": ("lead", lambda r: loop(r, 0.9, False, 10_000)),
    "closed loop, coloured": ("white", lambda r: loop(r, 0.9, True, 10_000)),
    "drift": ("drift", lambda r: record(r, added=ramp(-0.3, 0.3))),
    "drift, a matrix": ("drift", lambda r: record(r, added=ramp(-0.5, 0.5), as_matrix=True)),
    "a shift for a while": ("drift", lambda r: record(r, added=0.8 * during(r, 0.2))),
    "ageing gain": ("drift", lambda r: record(r, gain=ramp(1.3, 0.7))),
    "a dropped sample": ("drift", lambda r: changed(record(r), u=lambda u: np.r_[np.delete(u, r.integers(8000, 32_000)), 0])),
    "a stuck sensor": ("drift", lambda r: changed(record(r), readings=lambda y: y | during(r, 0.05))),
    "saturation": ("curve", lambda r: record(r, actuator=lambda u: u.clip(-1.2, 1.2))),
    "dead zone": ("curve", lambda r: record(r, actuator=lambda u: u - u.clip(-0.4, 0.4))),
    "square law": ("curve", lambda r: record(r, actuator=lambda u: u + 0.15 * u * u)),
    "square law, a matrix": ("curve", lambda r: record(r, actuator=lambda u: u + 0.2 * u * u, as_matrix=True)),
    "hysteresis, stated as 0": ("hysteresis", lambda r: latching(r, 0.8, sensor=qz.Comparator("above", None, NOISE, hysteresis=0.0))),
    "hysteresis and colour": ("hysteresis", lambda r: latching(r, 1.0, colour=0.8)),
    "refractory period": ("hysteresis", lambda r: latching(r, -1.0)),
    "stale readings": ("hysteresis", lambda r: changed(record(r, flips=0.0), readings=lambda y: held(y, r.random(ROWS) > 0.2))),
    "filled forward": ("repeats", lambda r: changed(record(r, pole=0.9), readings=lambda y: held(y, np.arange(ROWS) % r.uniform(2, 9) < 1))),
    "flips, stated as 0": ("sensor", lambda r: record(r, sensor=qz.Comparator("above", None, NOISE, 0.0))),
    "rare flips, stated as 0": ("sensor", lambda r: record(r, flips=0.005, sensor=qz.Comparator("above", None, NOISE, 0.0))),
    "unequal flips, stated as equal": ("sensor", lambda r: record(r, flips=(0.02, 0.2), sensor=qz.Comparator("above", None, NOISE, qz.Symmetric()))),
    "wrong offset": ("sensor", lambda r: record(r, added=0.2, sensor=qz.Comparator("above", THRESHOLD, NOISE, 0.04, offset=0.0))),
    "wrong noise, three bits": ("sensor", lambda r: record(r, 10_000, edges=EDGES, sensor=qz.Quantizer(EDGES, NOISE / 2))),
    "Gray code": ("sensor", lambda r: changed(record(r, 10_000, edges=EDGES), readings=lambda y: y ^ y >> 1)),
    "two's complement": ("sensor", lambda r: changed(record(r, 10_000, edges=EDGES), readings=lambda y: y ^ 4)),
    "a tight prior": ("prior", lambda r: record(r, 3000, options={"prior": qz.Ridge(0.05)})),
    "a tight prior, a quiet sensor": ("prior", lambda r: record(r, 10_000, scale=0.02, threshold=0.0, flips=0.0, sensor=qz.Comparator("above", 0.0, 0.02, 0.0), options={"prior": qz.Ridge(0.03)})),
    "tight bounds": ("prior", lambda r: record(r, options={"within": qz.Box(-0.6, 0.6)})),
    "no signal": ("signal", lambda r: record(r, 5000, gain=0.0)),
    "markers": ("outliers", lambda r: changed(record(r, flips=0.0, sensor=qz.Comparator("above", None, NOISE, 0.0)), u=lambda u: marked(r, u, r.choice([-999, 9.9e37]), 3))),
    "markers that pass for flips": ("outliers", lambda r: changed(record(r, pole=r.choice([0, 0.9])), u=lambda u: marked(r, u, r.choice([-9999, 9.9e37]), r.choice([400, 3000])))),
    "markers, three bits": ("outliers", lambda r: changed(record(r, 10_000, edges=EDGES, sensor=qz.Quantizer(EDGES, flips=0.0)), u=lambda u: marked(r, u, -99, 3))),
}  # fmt: skip
