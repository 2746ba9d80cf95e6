"""Plain float64 loops, written from the papers' equations. They share no code with the package."""

from types import SimpleNamespace

import numpy as np


def dense(mdp):
    """P [H, S, A, S] and the mean reward [H, S, A]."""
    shape = (mdp.horizon, mdp.num_states, mdp.num_actions)
    p, r = np.zeros((*shape, mdp.num_states)), np.zeros(shape)
    for h, x, a in np.ndindex(shape):
        cell = (0 if mdp.stationary else h, x, a)
        np.add.at(p[h, x, a], mdp.next_states[cell], mdp.probabilities[cell])
        r[h, x, a] = mdp.probabilities[cell] @ mdp.rewards[cell]
    return p, r


def values(p, r, policy=None):
    """V [H + 1, S] and Q of a policy, given as actions or probabilities, or of the best one."""
    v, q = np.zeros((len(r) + 1, r.shape[1])), np.zeros(r.shape)
    for h in reversed(range(len(r))):
        q[h] = r[h] + p[h] @ v[h + 1]
        if policy is None:
            v[h] = q[h].max(-1)
        elif policy.ndim == 3:
            v[h] = (policy[h] * q[h]).sum(-1)
        else:
            v[h] = q[h][np.arange(r.shape[1]), policy[h]]
    return v, q


def first_best(q):
    return (q >= q.max(-1, keepdims=True) - 1e-9).argmax(-1)


def simplified(t, cap):
    return cap if t == 0 else min(1 / np.sqrt(t) + cap / t, cap)


class Tabular:
    def __init__(self, mdp, episodes, start_at_horizon=False, **settings):
        self.H, self.S, self.A, self.K = mdp.horizon, mdp.num_states, mdp.num_actions, episodes
        self.__dict__.update({"delta": 0.05, "scale": 1.0} | settings)
        self.iota = np.log(self.S * self.A * self.H * self.K / self.delta)
        top = np.full(self.H, self.H) if start_at_horizon else self.H - np.arange(self.H)
        self.q = np.ones((self.H, self.S, self.A)) * top[:, None, None]
        self.v = np.vstack([self.q.max(-1), np.zeros(self.S)])
        self.n, self.extra = np.zeros(self.q.shape, int), {}

    def policy(self, episode):
        return self.q.argmax(-1)

    def learn(self, steps, zero=0):
        """`zero` is a reward of 0 on the agent's scale, which an ended episode goes on paying."""
        old = self.v.copy()
        old[len(steps), steps[-1][-1]] = zero * (self.H - len(steps))
        for h, x, a, r, y in reversed(steps):
            self.n[h, x, a] += 1
            t = self.n[h, x, a]
            self.step(h, x, a, r, y, t, (self.H + 1) / (self.H + t), old[h + 1])

    def cell(self, h, x, a, **initial):
        return self.extra.setdefault((h, x, a), SimpleNamespace(**initial))


class Hoeffding(Tabular):
    step_size = None

    def step(self, h, x, a, r, y, t, alpha, v):
        alpha = self.step_size(t) if self.step_size else alpha
        beta = self.c1 * np.sqrt(2) * np.sqrt(self.H**3 * self.iota / t)
        self.q[h, x, a] += alpha * (r + v[y] + beta - self.q[h, x, a])
        self.v[h, x] = min(self.H - h, self.q[h, x].max())


class Doubling:
    def __init__(self, mdp, episodes, c1, expected=False):
        self.mdp, self.c1, self.expected = mdp, c1, expected

    def policy(self, episode):
        j = episode.bit_length() - 1
        if episode == 2**j:
            delta = (
                1 / (2 * self.mdp.horizon * 2**j) if self.expected else 0.05 / ((j + 1) * (j + 2))
            )
            self.inner = Hoeffding(self.mdp, 2**j, c1=self.c1, delta=delta)
        return self.inner.policy(episode)

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Bernstein(Tabular):
    """In the paper's own form, with b_t."""

    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, True, **settings)

    def step(self, h, x, a, r, y, t, alpha, v):
        cell, H, iota = self.cell(h, x, a, seen=[], beta=0), self.H, self.iota
        cell.seen.append(v[y])
        root = np.sqrt(H * (np.var(cell.seen) + H) * iota / t)
        beta = min(
            self.cb * (root + np.sqrt(H**7 * self.S * self.A) * iota / t),
            self.ch * np.sqrt(H**3 * iota / t),
        )
        b, cell.beta = (beta - (1 - alpha) * cell.beta) / (2 * alpha), beta
        self.q[h, x, a] += alpha * (r + v[y] + b - self.q[h, x, a])
        self.v[h, x] = min(H, self.q[h, x].max())


class OptQL(Tabular):
    def step(self, h, x, a, r, y, t, alpha, v):
        cell, bonus = self.cell(h, x, a, q=self.H - h), self.scale * simplified(t, self.H - h)
        cell.q += alpha * (r + v[y] + (0 if self.outside else bonus) - cell.q)
        self.q[h, x, a] = cell.q + (bonus if self.outside else 0)
        self.v[h, x] = min(self.H - h, self.q[h, x].max())


class EpsilonGreedy(Tabular):
    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, **settings)
        self.q[:], self.v[:] = 0, 0

    def policy(self, episode):
        best = self.q == self.q.max(-1, keepdims=True)
        return self.epsilon / self.A + (1 - self.epsilon) * best / best.sum(-1, keepdims=True)

    def step(self, h, x, a, r, y, t, alpha, v):
        self.q[h, x, a] += alpha * (r + v[y] - self.q[h, x, a])
        self.v[h, x] = self.q[h, x].max()


class UCBMQ(Tabular):
    def __init__(self, mdp, episodes, theorem=False, **settings):
        super().__init__(mdp, episodes, theorem, theorem=theorem, **settings)

    def step(self, h, x, a, r, y, t, alpha, v):
        H, K = self.H, self.K
        cell = self.cell(h, x, a, q=0, bias=np.full(self.S, float(H)), c=0, seen=[])
        gamma, g = H * (t - 1) / (t * (H + t)), cell.bias[y] - v[y]
        cell.q += (r + v[y] - cell.q) / t - gamma * g
        cell.bias += alpha * (v - cell.bias)
        cell.c += t * gamma * g
        cell.seen.append(v[y])
        zeta = np.log(32 * np.e * H * self.S * self.A * (2 * K + 1) / self.delta)
        bonus = 2 * np.sqrt(np.var(cell.seen) * zeta / t) + 53 * H**3 * zeta * np.log(K) / t
        bonus = bonus + cell.c / (H * t * np.log(K)) if self.theorem else simplified(t, H - h)
        self.q[h, x, a] = cell.q + self.scale * bonus
        self.v[h, x] = min(self.v[h, x], max(0, self.q[h, x].max()))


class UCBVI(Tabular):
    bonus, pooled = "simplified", False

    def __init__(self, mdp, episodes, **settings):
        super().__init__(mdp, episodes, **settings)
        self.q[:] = self.H
        self.moves = np.zeros((*self.q.shape, self.S + 1))  # the last next state is the end
        self.paid, self.zero = np.zeros(self.q.shape), 0
        self.plan()

    def policy(self, episode):
        return first_best(self.q)

    def learn(self, steps, zero=0):
        self.zero = zero
        for h, x, a, r, y in steps:
            y = self.S if h + 1 == len(steps) < self.H else y
            self.n[h, x, a] += 1
            self.moves[h, x, a, y] += 1
            self.paid[h, x, a] += r
        self.plan()

    def plan(self):
        for h in reversed(range(self.H)):
            for x, a in np.ndindex(self.S, self.A):
                self.q[h, x, a] = self.backup(h, x, a)
            self.v[h] = np.minimum(self.H, self.q[h].max(-1))

    def backup(self, h, x, a):
        layers, H = slice(None) if self.pooled else slice(h, h + 1), self.H
        v = np.append(self.v[h + 1], self.zero * (H - h - 1))
        uniform = np.append(np.ones(self.S) / self.S, 0)
        moves = self.moves[layers, x, a].sum(0)
        n = moves.sum()
        p, r = (moves / n, self.paid[layers, x, a].sum() / n) if n else (uniform, 0)
        if self.bonus == "simplified":
            return r + self.scale * simplified(n, H - h) + p @ v
        if n == 0:
            return H
        log = np.log(5 * self.S * self.A * H * self.K / self.delta)
        bonus = 7 * H * log / np.sqrt(n)
        if self.bonus == "bernstein":
            error = 100**2 * H**3 * self.S**2 * self.A * log**2
            limits = [min(error / m, H**2) if m else H**2 for m in self.moves[h].sum((0, 1))]
            limits[-1] = 0
            bonus = np.sqrt(8 * log * (p @ (v - p @ v) ** 2) / n) + 14 * H * log / (3 * n)
            bonus += np.sqrt(8 / n * p @ limits)
        return min(self.q[h, x, a], H, r + p @ v + self.scale * bonus)


class GreedyUCBVI(UCBVI):
    def learn(self, steps, zero=0):
        for h, x, *_ in steps:
            self.v[h, x] = min(self.v[h, x], self.q[h, x].max())
        super().learn(steps, zero)

    def plan(self):
        for cell in np.ndindex(self.q.shape):
            self.q[cell] = self.backup(*cell)


def replay(loop, mdp, run):
    """Feed one run's recorded trajectories to `loop`, and return what it would have measured."""
    p, r = dense(mdp)
    (v_star, q_star), steps = values(p, r), np.arange(mdp.horizon)
    possible = mdp.rewards[mdp.probabilities > 0]
    low = min(0, possible.min())
    scale, cap = max(1, possible.max()) - low, mdp.horizon - steps
    found = SimpleNamespace(actions=[], losses=[], gaps=[], switches=[], optimistic=[])
    played = (run[name].values for name in ("states", "actions", "step_rewards", "next_states"))
    for k, (x, a, paid, y) in enumerate(zip(*played, strict=True), 1):
        policy = loop.policy(k)
        found.actions.append(policy[steps, x])
        found.losses.append(v_star[0] - values(p, r, policy)[0][0])
        found.gaps.append((v_star[steps, x] - q_star[steps, x, a]).sum())
        loop.learn(list(zip(steps, x, a, (paid - low) / scale, y, strict=True)))
        found.q = loop.q * scale + low * cap[:, None, None]
        found.v, found.visits = loop.v[:-1] * scale + low * cap[:, None], loop.n
        following = loop.policy(k + 1)
        found.switches.append((policy != following).reshape(*policy.shape[:2], -1).any(-1).sum())
        found.optimistic.append((found.q >= q_star - 1e-9 * scale).all())
    found.losses = np.array(found.losses)
    found.terms = found.losses[np.arange(len(found.losses)), run["states"].values[:, 0]]
    return found
