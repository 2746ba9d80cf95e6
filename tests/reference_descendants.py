"""Plain float64 loops of the later agents, in their papers' own forms."""

import math

import numpy as np
import scipy.optimize
from reference import UCBVI, EpsilonGreedy, Hoeffding, Tabular, first_best


class Jin(Tabular):
    """Algorithm 1 of Jin et al., which starts and caps at H."""

    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, True, **settings)

    def bonus(self, t):
        return self.scale * np.sqrt(self.H**3 * self.iota / t)

    def step(self, h, x, a, r, y, t, alpha, v):
        self.q[h, x, a] += alpha * (r + v[y] + self.bonus(t) - self.q[h, x, a])
        self.v[h, x] = min(self.H, self.q[h, x].max())


class UCB2(Jin):
    eta = warm_up = None

    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, **settings)
        eta = self.eta or 1 / (2 * self.H * (self.H + 1))
        first = math.ceil(math.log(self.warm_up or 10 * self.H**2) / math.log(1 + eta))
        later = range(first, first + math.ceil(math.log(episodes) / math.log(1 + eta)))
        self.triggers = {math.ceil((1 + eta) ** j) for j in later}
        self.triggers |= set(range(min(self.triggers)))
        self.acting = self.q.copy()

    def policy(self, episode):
        return self.acting.argmax(-1)

    def step(self, h, x, a, r, y, t, alpha, v):
        super().step(h, x, a, r, y, t, alpha, v)
        if t in self.triggers:
            self.acting[h, x] = self.q[h, x]


class WithEstimates(Tabular):
    """Keeps the tables named in `estimates` as they were at the start of the episode."""

    def learn(self, steps, zero=0):
        self.old = {name: getattr(self, name).copy() for name in self.estimates}
        for table in self.old.values():
            table[len(steps), steps[-1][-1]] = zero * (self.H - len(steps))
        super().learn(steps, zero)

    def by_state(self, value):
        return np.vstack([np.full((self.H, self.S), float(value)), np.zeros(self.S)])


class UCBAdvantage(WithEstimates):
    estimates = ("reference",)

    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, **settings)
        self.reference = self.by_state(self.H)

    def step(self, h, x, a, r, y, t, alpha, v):
        H, log = self.H, np.log(2 / self.delta)
        cell = self.cell(h, x, a, references=[], stage=[], length=H)
        u = self.old["reference"][h + 1, y]
        cell.references.append(u)
        cell.stage.append((r + v[y], r + v[y] - u))
        if (m := len(cell.stage)) == cell.length:
            targets, advantages = np.array(cell.stage).T
            b = 2 * np.sqrt(np.var(cell.references) * log / t)
            b += 2 * np.sqrt(np.var(advantages) * log / m)
            b += 5 * H * (log / t + log / m + (log / t) ** 0.75 + (log / m) ** 0.75)
            self.q[h, x, a] = min(
                self.q[h, x, a],
                targets.mean() + self.scale * 2 * H * np.sqrt(log / m),
                np.mean(cell.references) + advantages.mean() + self.scale * b,
            )
            self.v[h, x] = self.q[h, x].max()
            cell.stage, cell.length = [], cell.length + cell.length // H
        if self.n[h, x].sum() == self.reference_visits:
            self.reference[h, x] = self.v[h, x]


class QEarlySettled(WithEstimates):
    estimates = ("reference", "lower")

    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, True, **settings)
        self.reference, self.lower = self.by_state(self.H), self.by_state(0)
        self.is_open = np.ones((self.H, self.S), bool)

    def step(self, h, x, a, r, y, t, alpha, v):
        H, c, iota = self.H, self.scale, self.iota
        cell = self.cell(h, x, a, upper=H, lower=0, q=H, us=[], ds=[], weights=[], b=0)
        u, b = self.old["reference"][h + 1, y], c * np.sqrt(H**3 * iota / t)
        cell.upper += alpha * (r + v[y] + b - cell.upper)
        cell.lower += alpha * (r + self.old["lower"][h + 1, y] - b - cell.lower)
        cell.us.append(u)
        cell.ds.append(v[y] - u)
        cell.weights = np.append(np.multiply(cell.weights, 1 - alpha), alpha)
        variance = cell.weights @ (np.array(cell.ds) - cell.weights @ cell.ds) ** 2
        new_b = c * np.sqrt(iota / t) * (np.std(cell.us) + np.sqrt(H * variance))
        bonus = (new_b - (1 - alpha) * cell.b) / alpha + c * H**2 * iota / t**0.75
        cell.q += alpha * (r + v[y] - u + np.mean(cell.us) + bonus - cell.q)
        cell.b = new_b
        self.q[h, x, a] = min(self.q[h, x, a], cell.upper, cell.q)
        self.v[h, x] = self.q[h, x].max()
        self.lower[h, x] = max(self.lower[h, x], cell.lower)
        if self.is_open[h, x]:
            self.reference[h, x] = self.v[h, x]
            self.is_open[h, x] = self.v[h, x] - self.lower[h, x] > 1


class Eliminating(Jin):
    """`kind` is "ULCB", "AMB" or "refined"."""

    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, **settings)
        self.q_low, self.v_low = 0 * self.q, 0 * self.v
        self.live = np.ones(self.q.shape, bool)
        if self.kind != "ULCB":
            self.iota = np.log(self.S * self.A * self.K / self.delta)

    def policy(self, episode):
        return first_best(np.where(self.live, self.q - self.q_low, -np.inf))

    def learn(self, steps, zero=0):
        H, end = self.H, len(steps)
        upper = [self.v[h, x] for h, x, *_ in steps] + [zero * (H - end)]
        lower = [self.v_low[h, x] for h, x, *_ in steps] + [zero * (H - end)]
        learns = [self.kind == "ULCB" or self.live[h, x].sum() > 1 for h, x, *_ in steps] + [True]
        for h, x, a, _, _ in steps:
            self.n[h, x, a] += 1
            if not learns[h]:
                continue
            then = learns.index(True, h + 1)
            gain, t = sum(step[3] for step in steps[h:then]), self.n[h, x, a]
            alpha, b = (H + 1) / (H + t), self.bonus(t)
            q, low, live = self.q[h, x], self.q_low[h, x], self.live[h, x]
            q[a] += alpha * (gain + upper[then] + b - q[a])
            low[a] += alpha * (gain + lower[then] - b - low[a])
            if self.kind == "AMB":
                q[a], low[a] = min(q[a], H), max(low[a], 0)
            self.v[h, x], self.v_low[h, x] = min(H, q[live].max()), max(0, low[live].max())
            live &= q >= self.v_low[h, x]


class ScheduledEpsilon(EpsilonGreedy):
    def policy(self, episode):
        self.epsilon = self.schedule(self.n[0].sum())
        return super().policy(episode).round(13)  # so that rounding is no switch


class Restarting:
    def __init__(self, mdp, episodes, period, c1):
        self.period, self.make = period, lambda: Hoeffding(mdp, period, c1=c1)

    def policy(self, episode):
        if (episode - 1) % self.period == 0:
            self.inner = self.make()
        return self.inner.policy(episode)

    def __getattr__(self, name):
        return getattr(self.inner, name)


class MVP(UCBVI):
    def learn(self, steps, zero=0):
        for h, x, a, r, y in steps:
            cell = self.cell(h, x, a, waiting=[])
            cell.waiting.append((r, self.S if h + 1 == len(steps) < self.H else y))
            if (self.n[h, x, a] + 1) in 2 ** np.arange(30):
                cell.batch, cell.waiting = cell.waiting, []
        super().learn(steps, zero)

    def backup(self, h, x, a):
        if not self.n[h, x, a]:
            return self.H
        H, (rewards, states) = self.H, zip(*self.extra[h, x, a].batch, strict=True)
        values = np.append(self.v[h + 1], self.zero * (H - h - 1))[list(states)]
        ratio = np.log(200 * self.S * self.A * H**2 * self.K**2 / self.delta) / len(states)
        bonus = 460 / 9 * np.sqrt(values.var() * ratio) + 544 / 9 * H * ratio
        bonus += 2 * np.sqrt(2) * np.sqrt(np.var(rewards) * ratio)
        return min(H, np.mean(rewards) + values.mean() + self.scale * bonus)


class UCRL2(UCBVI):
    widths = "osband"

    def plan(self):
        for h in reversed(range(self.H)):
            for x, a in np.ndindex(self.S, self.A):
                self.q[h, x, a] = self.backup(h, x, a)
            self.v[h] = self.q[h].max(-1)

    def backup(self, h, x, a):
        layers = slice(None) if self.pooled else slice(h, h + 1)
        moves, tau = self.moves[layers, x, a].sum(0), self.H * self.n[0].sum() + 1
        n, log = max(moves.sum(), 1), np.log(2 * self.S * self.A * tau / self.delta)
        spread = log if self.widths == "osband" else self.S * np.log(2 * self.A * tau / self.delta)
        v = np.append(self.v[h + 1], self.zero * (self.H - h - 1))
        radius = self.scale * np.sqrt(14 * spread / n)
        ahead = best_in_ball(moves / n, v, radius, v[:-1].argmax()) if moves.any() else v[:-1].max()
        return self.paid[layers, x, a].sum() / n + self.scale * np.sqrt(3.5 * log / n) + ahead


def best_in_ball(p, v, radius, best):
    """Jaksch et al.'s Figure 2."""
    p = p.copy()
    p[best] = min(1, p[best] + radius / 2)
    for worst in np.argsort(v):
        if worst != best:
            p[worst] = max(0, p[worst] - max(p.sum() - 1, 0))
    return p @ v


def best_by_linear_program(p, v, radius):
    """Over what is added to each state, and then what is taken from it."""
    ones = np.ones(len(p))
    limits = [(0, None)] * len(p) + [(0, share) for share in p]
    moved = [np.append(ones, ones)], [radius], [np.append(ones, -ones)], [0]
    return p @ v - scipy.optimize.linprog(np.append(-v, v), *moved, limits).fun
