"""Writes mpmath_grid.csv: each distribution's three functions, with their derivatives.

Run it with mpmath installed.
"""

from pathlib import Path

import mpmath as mp
from mpmath.calculus.quadrature import GaussLegendre

mp.mp.dps = 30
RULE = GaussLegendre(mp.mp).calc_nodes(3, 100)
# mpmath's series are too slow beyond this shape, so the density is integrated there.
LARGEST_SHAPE = 1000


def phi(z):
    return mp.erfc(-z / mp.sqrt(2)) / 2


def by_quadrature(log_density, x, centre, width, low=-mp.inf, high=mp.inf):
    """Both tails, from the one away from `centre`, on panels that widen outwards."""
    side = 1 if x > centre else -1
    at_x = log_density(x)
    while not low < x + side * width < high or at_x - log_density(x + side * width) > 2:
        width /= 2
    total, edge = 0, x
    while log_density(edge) > at_x - 60:
        width = min(width, (high - edge if side > 0 else edge - low) / 2)
        for node, weight in RULE:
            inside = edge + side * width * (1 + node) / 2
            total += width / 2 * weight * mp.exp(log_density(inside) - at_x)
        edge, width = edge + side * width, width * 1.5
    tail = total * mp.exp(at_x)
    return (1 - tail, tail)[::side]


# Each gives the log-density, then the probabilities of x or less and of more.


def normal(x, mean, sd):
    return mp.log(mp.npdf(x, mean, sd)), phi((x - mean) / sd), phi((mean - x) / sd)


def half_normal(x, sd):
    return mp.log(2 * mp.npdf(x, 0, sd)), mp.erf(x / sd / mp.sqrt(2)), 2 * phi(-x / sd)


def split_normal(x, peak, low, high):
    sd = low if x < peak else high
    tail = 2 * sd / (low + high) * phi(-abs(x - peak) / sd)
    density = 2 * mp.npdf((x - peak) / sd) / (low + high)
    return mp.log(density), *(tail, 1 - tail)[:: 1 if x < peak else -1]


def skew_normal(x, location, scale, shape):
    def log_density(z):
        return mp.log(2 * mp.npdf(z) * phi(shape * z))

    z = (x - location) / scale
    centre = mp.sign(shape) * 0.3
    return log_density(z) - mp.log(scale), *by_quadrature(log_density, z, centre, mp.mpf(2) ** -9)


def log_normal(x, mu, sigma):
    log_density, *tails = normal(mp.log(x), mu, sigma)
    return log_density - mp.log(x), *tails


def student_t(x, nu, location, scale):
    peak = mp.loggamma((nu + 1) / 2) - mp.loggamma(nu / 2) - mp.log(nu * mp.pi) / 2

    def log_density(z):
        return peak - (nu + 1) / 2 * mp.log1p(z * z / nu)

    z = (x - location) / scale
    if nu > LARGEST_SHAPE:
        return log_density(z) - mp.log(scale), *by_quadrature(log_density, z, 0, 1 + abs(z))
    tail = mp.betainc(nu / 2, 0.5, 0, nu / (nu + z * z), regularized=True) / 2
    return log_density(z) - mp.log(scale), *(tail, 1 - tail)[:: 1 if z < 0 else -1]


def cauchy(x, location, scale):
    d = x - location
    density = scale / mp.pi / (scale**2 + d**2)
    return mp.log(density), mp.atan2(scale, -d) / mp.pi, mp.atan2(scale, d) / mp.pi


def half_cauchy(x, scale):
    log_density, _, above = cauchy(x, 0, scale)
    return log_density + mp.log(2), 2 * mp.atan(x / scale) / mp.pi, 2 * above


def uniform(x, low, high):
    return -mp.log(high - low), (x - low) / (high - low), (high - x) / (high - low)


def log_uniform(x, low, high):
    log_density, *tails = uniform(mp.log(x), mp.log(low), mp.log(high))
    return log_density - mp.log(x), *tails


def exponential(x, rate):
    return mp.log(rate) - rate * x, -mp.expm1(-rate * x), mp.exp(-rate * x)


def gamma(x, shape, rate):
    constant = mp.loggamma(shape)

    def log_density(y):
        return (shape - 1) * mp.log(y) - y - constant

    y = rate * x
    if shape > LARGEST_SHAPE:
        tails = by_quadrature(log_density, y, shape, y / 4, low=0)
    elif y < shape + 30:
        tail = mp.gammainc(shape, 0, y, regularized=True)
        tails = tail, 1 - tail
    else:
        tails = by_quadrature(log_density, y, shape, 1, low=0)
    return log_density(y) + mp.log(rate), *tails


def inverse_gamma(x, shape, scale):
    log_density, below, above = gamma(1 / x, shape, scale)
    return log_density - 2 * mp.log(x), above, below


def beta(x, a, b):
    constant = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

    def log_odds_density(s):
        return a * s - (a + b) * mp.log1p(mp.exp(s)) - constant

    s = mp.log(x / (1 - x))
    if a + b > LARGEST_SHAPE:
        tails = by_quadrature(log_odds_density, s, mp.log(a / b), mp.mpf(1))
    elif x < a / (a + b):
        tail = mp.betainc(a, b, 0, x, regularized=True)
        tails = tail, 1 - tail
    else:
        tail = mp.betainc(b, a, 0, 1 - x, regularized=True)
        tails = 1 - tail, tail
    return log_odds_density(s) - mp.log(x * (1 - x)), *tails


def power_law(x, index, low, high):
    n = index + 1
    whole = high**n - low**n
    return mp.log(n * x**index / whole), (x**n - low**n) / whole, (high**n - x**n) / whole


def poisson(x, mean):
    _, below, above = gamma(mean, x + 1, 1)
    return x * mp.log(mean) - mean - mp.loggamma(x + 1), above, below


def bernoulli(x, p):
    return (mp.log(p), 1, 0) if x == 1 else (mp.log1p(-p), 1 - p, p)


def around(centre, sd):
    return [centre + sd * z for z in (-41, -6.3, -0.4, 1.7, 33)]


WIDE = [-1e100, -1e5, -41, -8.3, -0.6, 1.4, 9, 36, 1e3]
POSITIVE = [1e-250, 1e-12, 0.04, 1.3, 17, 300, 1e5, 1e100]
HEAVY = [-1e250, -1e30, -55, -0.3, 1.7, 1e4, 1e100]
UNIT = [1e-250, 1e-9, 0.2, 0.83, 1 - 1e-12]
BETWEEN = [2 + 1e-13, 2.5, 37, 50 - 1e-12]

# The arguments, and the values of x for them.
GRID = {
    normal: [((0.25, 1.5), WIDE), ((0, 1e-100), [-1e40, 3e-100])],
    half_normal: [((1.5,), POSITIVE)],
    split_normal: [((0.25, 0.5, 2), WIDE), ((0, 1e-12, 3), [-2e-12, 1e-13, 1e-9, 2])],
    skew_normal: [
        ((0, 1, 5), [-300, -3, -0.5, 0.1, 2, 12, 34, 200]),
        ((0, 1, 10), [-1]),
        ((0.25, 2, -0.7), [-500, -63, -4, 1, 14, 90]),
        ((0, 1, 1e6), [-1e-2, -3e-6]),
    ],
    log_normal: [((0.25, 0.75), POSITIVE)],
    student_t: [
        ((0.3, 0.25, 2), HEAVY),
        ((3.5, 0.25, 2), HEAVY),
        ((290, 0, 1), [-1e4, -9, 0.8, 30]),
        ((2e4, 0, 1), [-1e3, -45, -2, 0.3, 19]),
        ((1e9, 0, 1), [-1e7, -5, 3]),
        ((1e17, 0, 1), [-1e30, -1e8, -50, 1.25, 12]),
    ],
    cauchy: [((0.25, 2), HEAVY)],
    half_cauchy: [((2,), [*POSITIVE, 1e250])],
    uniform: [((2, 50), BETWEEN)],
    log_uniform: [((2, 50), BETWEEN), ((1e-200, 1e200), [1e-150, 7]), ((1, 1 + 1e-9), [1 + 3e-10])],
    exponential: [((2,), POSITIVE)],
    gamma: [
        ((1e-6, 2), POSITIVE),
        ((2.5, 0.7), POSITIVE),
        ((500, 1), [10, 470, 560, 3000]),
        ((9e3, 0.7), around(9e3 / 0.7, 130)),
        ((3e4, 0.7), [1, *around(3e4 / 0.7, 250)]),
        ((1e10, 0.7), [1e9, *around(1e10 / 0.7, 1.4e5)]),
        ((1e17, 0.7), [1e-30, *around(1e17 / 0.7, 4.5e8), 1e19]),
    ],
    inverse_gamma: [((2.5, 0.7), POSITIVE), ((1e17, 7e16), [0.1, *around(0.7, 2.2e-9), 30])],
    beta: [
        ((2.5, 0.7), UNIT),
        ((1e-5, 1e-3), UNIT),
        ((300, 600), UNIT),
        ((2.5, 1e17), [1e-30, 1e-17, 3e-16, 0.4]),
        ((1e12, 0.7), [0.4, 1 - 1e-11, 1 - 1e-15]),
        ((2e4, 5e4), around(2 / 7, 1.7e-3)),
        ((1.3e17, 3e17), [0.01, *around(1.3 / 4.3, 7e-10), 0.9]),
    ],
    power_law: [
        ((-2.35, 2, 50), BETWEEN),
        ((-1 + 1e-7, 2, 50), BETWEEN),
        ((1.5, 2, 50), BETWEEN),
        ((-900, 2, 50), BETWEEN),
        ((9e3, 2, 50), BETWEEN),
        ((1e12, 2, 50), BETWEEN),
    ],
    poisson: [
        ((1e-200,), [0, 1, 40]),
        ((3.5,), [0, 2, 9, 150, 1e6]),
        ((900,), [3, 880, 2500]),
        ((30000.5,), [5, 29000, 30100, 36000]),
        ((1e15,), [7, 1e15 - 1e9, 1e15 + 2e7, 1e15 + 2e8]),
    ],
    bernoulli: [((p,), [0, 1]) for p in (1e-200, 9e-6, 2e-5, 0.3, 1 - 1e-15)],
}


def logarithms(distribution, arguments):
    log_density, below, above = distribution(*arguments)
    if below < above:
        return log_density, mp.log(below), mp.log1p(-below)
    return log_density, mp.log1p(-above), mp.log(above)


def lines(distribution, arguments):
    # Differences must resolve derivatives down to 1e-150, beside the square of any argument.
    sizes = [abs(mp.log10(abs(a))) for a in arguments if a != 0]
    mp.mp.dps = 200 + 2 * int(max(sizes))
    exact = [mp.mpf(a) for a in arguments]
    columns = [logarithms(distribution, exact)]
    for i, a in enumerate(exact):
        if i == 0 and distribution in (poisson, bernoulli):
            columns.append((0, 0, 0))
            continue
        step = (abs(a) or abs(exact[0])) * mp.mpf(10) ** -30
        moved = logarithms(distribution, [*exact[:i], a + step, *exact[i + 1 :]])
        columns.append([(m - at) / step for m, at in zip(moved, columns[0], strict=True)])
    given = " ".join(repr(a) for a in arguments)
    for suffix, row in zip(("lpdf", "lcdf", "lccdf"), zip(*columns, strict=True), strict=True):
        results = " ".join(f"{float(number):.12g}" for number in row)
        yield f"{distribution.__name__}_{suffix},{given},{results}\n"


if __name__ == "__main__":
    with Path(__file__).with_name("mpmath_grid.csv").open("w") as file:
        for distribution, groups in GRID.items():
            for arguments, xs in groups:
                for x in xs:
                    file.writelines(lines(distribution, (x, *arguments)))
