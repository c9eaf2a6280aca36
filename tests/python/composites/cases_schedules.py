"""Learning rates that fall as the global step rises."""

from support.composites import Call, case


def schedule(d, **settings):
    rate = d.choice(0.5, d.floats([], 0.1, 1.0))
    step = d.integers([], 0, 40)
    options = ", ".join(f"{key}={key}" for key in settings)
    source = f"tf.{d.name}(rate, step, steps, {options})"
    return Call(source, rate=rate, step=step, steps=d.choice(1, 7, 10), **settings)


@case("train.exponential_decay", "train.natural_exp_decay", "train.inverse_time_decay")
def by_periods(d):
    return schedule(d, decay_rate=d.choice(0.5, 0.96), staircase=d.chance(0.5))


@case("train.polynomial_decay")
def polynomial(d):
    return schedule(d, end_learning_rate=0.01, power=d.choice(1, 0.5, 2.0), cycle=d.chance(0.5))


@case("train.cosine_decay")
def cosine(d):
    return schedule(d, alpha=d.choice(0.0, 0.1))


@case("train.cosine_decay_restarts")
def restarts(d):
    return schedule(d, t_mul=d.choice(1.0, 2.0, 1.5), m_mul=d.choice(1.0, 0.5), alpha=0.1)


@case("train.piecewise_constant")
def piecewise(d):
    boundaries = sorted(d.integer(0, 9) for _ in range(d.size()))
    values = list(d.array([len(boundaries) + 1 + d.chance(0.1)]))
    source = "tf.train.piecewise_constant(step, boundaries, values)"
    return Call(source, step=d.integers([], 0, 10), boundaries=boundaries, values=values)
