"""The obvious JAX version: a vmap of a scan over episodes of a scan over steps, in float32."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax


@partial(jax.jit, static_argnames=("horizon", "episodes", "seeds"))
def final_regret(transitions, rewards, horizon, *, episodes, seeds, c1, delta=0.05):
    """The arguments and the result are those of `compiled_loop.final_regret`."""
    mdps, layers, states, actions = rewards.shape
    beta = c1 * jnp.sqrt(
        2.0 * horizon**3 * jnp.log(float(states * actions * horizon * episodes) / delta)
    )
    steps = jnp.arange(horizon)

    def start_value(p, r, choose):
        def back(v, h):
            return choose(
                h, r[h % layers] + jnp.matmul(p[h % layers], v, precision="highest")
            ), None

        return lax.scan(back, jnp.zeros(states), steps, reverse=True)[0][0]

    def one_run(p, r, key):
        best, cdf = start_value(p, r, lambda h, q: q.max(-1)), p.cumsum(-1)

        def step(carry, seen):
            (q, v, n, x), (h, u) = carry, seen
            a = q[h, x].argmax()
            y = jnp.minimum((cdf[h % layers, x, a] <= u).sum(), states - 1)
            t = n[h, x, a] + 1
            target = r[h % layers, x, a] + v[h + 1, y] + beta / jnp.sqrt(t)
            q = q.at[h, x, a].add((horizon + 1) / (horizon + t) * (target - q[h, x, a]))
            v = v.at[h, x].set(jnp.minimum(q[h, x].max(), horizon - h))
            return (q, v, n.at[h, x, a].set(t), y), None

        def episode(tables, key):
            policy = tables[0].argmax(-1)
            value = start_value(p, r, lambda h, q: q[jnp.arange(states), policy[h]])
            *tables, _ = lax.scan(step, (*tables, 0), (steps, jax.random.uniform(key, (horizon,))))[
                0
            ]
            return tables, best - value

        v = jnp.ones((horizon + 1, states)) * jnp.arange(horizon, -1, -1)[:, None]
        q = jnp.repeat(v[:-1, :, None], actions, -1)
        return lax.scan(episode, [q, v, jnp.zeros_like(q)], jax.random.split(key, episodes))[
            1
        ].sum()

    keys = jax.random.split(jax.random.key(0), (mdps, seeds))
    return jax.vmap(jax.vmap(one_run, (None, None, 0)))(transitions, rewards, keys)
