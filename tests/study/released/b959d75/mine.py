def search(f, rng, step, dsn):
    x = rng.uniform(f.lower, f.upper)
    best = f(x)
    while True:
        y = (x + step * rng.standard_normal(f.dimension)).clip(f.lower, f.upper)
        if (value := f(y)) < best:
            x, best = y, value


def valley(x):
    return (x[0] - 1) ** 2 + 5 * (x[1] - x[0] ** 2) ** 2
