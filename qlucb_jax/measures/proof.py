"""The proof of Theorem 2 as a running check. docs/theory.md explains each statement."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from qlucb_jax.agents import UCBHoeffding
from qlucb_jax.agents.formulas import towards
from qlucb_jax.agents.phases import learner_of
from qlucb_jax.agents.protocol import Agent, Entries, Problem
from qlucb_jax.agents.warm_start import has_warm_start
from qlucb_jax.mdps import MDP
from qlucb_jax.measures.basic import Optimism, first_pessimistic
from qlucb_jax.measures.protocol import CellMeasure, Context, Step
from qlucb_jax.planning import ROUNDING
from qlucb_jax.theory import alpha as weights
from qlucb_jax.theory.bounds import log_term, terms_at
from qlucb_jax.theory.gaps import step_bounds

_SUMS = ("episodes", "regret", "d", "phi", "used_phi", "stored_phi", "bonus", "xi", "first")
_LOWEST = ("lemma7", "corollary8", "lemma9", "lemma10", "first_pessimistic")
_HIGHEST = ("c1_squared", "identity")


@dataclass(frozen=True)
class Proof(CellMeasure):
    """Checks every step of the proof on the run itself. A slack is negative where one fails.

    A cell keeps the α-weighted sums of equation (2): `noise` (Z), `phi` (Φ) and `bonus`, and
    `weight`, the sum of the squared weights. The monitor computes α_t and β_t for itself, so an
    agent that updates wrongly breaks the identity.
    """

    needs_losses: ClassVar[bool] = True

    def check(self, agent: Agent, mdp: MDP) -> None:
        learner = learner_of(agent)
        if not isinstance(learner, UCBHoeffding):
            name = type(learner).__name__
            raise ValueError(f'measure "proof" covers UCBHoeffding, not {name}: use "optimism"')
        if has_warm_start(agent):
            raise ValueError('measure "proof" does not cover a WarmStart: use "optimism"')
        if learner.step_size is not None:
            raise ValueError('measure "proof" covers only the default step_size: use "optimism"')
        can_tell = mdp.reward_noise is not None or not isinstance(mdp.rewards, jax.core.Tracer)
        if can_tell and mdp.has_random_rewards:
            raise ValueError(
                f'measure "proof" does not cover the random rewards of {mdp.name!r}: '
                "give one reward for each state and action"
            )

    def initial(self) -> tuple[Entries, Entries]:
        cell = dict.fromkeys(("noise", "phi", "bonus", "weight"), 0.0)
        return cell, dict.fromkeys(_SUMS + _HIGHEST, 0.0) | dict.fromkeys(_LOWEST, jnp.inf)

    def visit(
        self, cell: Entries, totals: Entries, step: Step, agent: Any, problem: Problem
    ) -> tuple[Entries, Entries]:
        horizon, t, is_first = problem.horizon, step.t, step.t == 1
        iota = log_term(problem, agent.planned_episodes, agent.delta, jnp)
        beta_1 = agent.c1 * jnp.sqrt(2.0 * horizon**3 * iota)
        alpha, beta = weights.step_size(t, horizon), beta_1 / jnp.sqrt(t)

        # By Bellman's equations, P V* = Q* − r and P (V* − V^π) = loss − (V* − Q*).
        z = step.next_v_star - (step.q_star - step.reward)
        xi = step.loss - (step.v_star - step.q_star) - step.next_loss
        phi = step.next_v - step.next_v_star
        d, next_d = step.v - step.v_star + step.loss, phi + step.next_loss
        first = jnp.where(is_first, problem.cap(step.step), 0)
        used_phi = jnp.where(is_first, 0, cell["phi"])
        bonus = jnp.where(is_first, 0, beta_1 / jnp.sqrt(t - 1))

        new = {
            "noise": towards(cell["noise"], z, alpha),
            "phi": towards(cell["phi"], phi, alpha),
            "bonus": towards(cell["bonus"], beta, alpha),
            "weight": (1 - alpha) ** 2 * cell["weight"] + alpha**2,
        }
        stored_phi = (1 + t / horizon) * new["phi"] - (1 + (t - 1) / horizon) * used_phi
        terms: Any = (1, step.loss, d, phi, used_phi, stored_phi, bonus, xi, first)
        lemma9a = jnp.minimum(
            new["bonus"] - beta, weights.bonus_factor(horizon) * beta - new["bonus"]
        )
        lowest = {
            "lemma7": step.new_q - step.q_star,
            "corollary8": step.new_v - step.v_star,
            "lemma9": jnp.minimum(lemma9a, weights.square_factor(horizon) - t * new["weight"]),
            "lemma10": first + used_phi + 2 * bonus - phi + next_d + xi - d,
            "first_pessimistic": first_pessimistic(jnp.inf, step.new_q, step.q_star, step.episode),
        }
        highest = {
            "c1_squared": new["noise"] ** 2 / (horizon**2 * iota * new["weight"]),
            "identity": abs(step.new_q - step.q_star - new["phi"] - new["noise"] - new["bonus"]),
        }
        return new, (
            {
                k: jnp.where(step.restarted, 0, totals[k]) + x
                for k, x in zip(_SUMS, terms, strict=True)
            }
            | {k: jnp.minimum(totals[k], x) for k, x in lowest.items()}
            | {k: jnp.maximum(totals[k], x) for k, x in highest.items()}
        )

    def report(self, state: Entries, context: Context) -> Entries:
        agent, horizon, scale = context.agent, context.problem.horizon, context.mdp.reward_scale
        sums = {name: state[name] * scale for name in _SUMS}
        d, phi, used_phi = sums["d"], sums["phi"], sums["used_phi"]
        fresh = sums["first"] + 2 * sums["bonus"] + sums["xi"]
        omega = (1 + 1 / horizon) ** np.arange(horizon)
        first_visits, bonuses, martingale = (
            (omega * sums[name]).sum() * factor
            for name, factor in (("first", 1), ("bonus", 2), ("xi", 1))
        )
        theorem = terms_at(
            context.mdp, state["episodes"][0], agent.planned_episodes, agent.delta, agent.c1, jnp
        )
        critical_c1 = jnp.sqrt(state["c1_squared"].max())
        lemma12_error = used_phi + sums["stored_phi"] - (1 + 1 / horizon) * phi
        return {
            "e1_holds": critical_c1 <= agent.c1 + 1e-12,
            "e2_holds": martingale <= theorem.martingale,
            "critical_c1": critical_c1,
            **Optimism().report(state["first_pessimistic"].min(), context),
            "identity2_error": state["identity"].max() * scale,
            "lemma12_error": abs(lemma12_error).max() / state["episodes"][0],
            "lemma7_slack": state["lemma7"].min() * scale,
            "corollary8_slack": state["corollary8"].min() * scale,
            "lemma9_slack": state["lemma9"].min(),
            "lemma10_slack": state["lemma10"].min() * scale,
            "corollary11_slack": (fresh + used_phi - phi + jnp.append(d[1:], 0) - d).min(),
            # Both sides of Lemma 12 are 0 at the last step.
            "lemma12_slack": (phi / horizon - (used_phi - phi))[: max(horizon - 1, 1)].min(),
            "eq7_first_visits": first_visits,
            "eq7_bonuses": bonuses,
            "eq7_martingale": martingale,
            "chain_regret": sums["regret"][0],
            "chain_optimism": d[0],
            "chain_corollary11": (fresh + used_phi - phi).sum(),
            "chain_lemma12": (fresh + phi / horizon).sum(),
            "chain_eq7": first_visits + bonuses + martingale,
            "chain_final": sum(theorem),
        }

    def finish(self, state: Entries, context: Context) -> Entries:
        return Optimism().finish(state["first_pessimistic"].min(), context) | _gap_bound(context)


def _gap_bound(context: Context) -> Entries:
    """The gaps that the run met, beside their bound. Both only grow, so the end is enough."""
    agent = context.agent
    problem = context.problem
    visits = context.agent_state.visits
    v_star = context.v_star[:-1, :, None]
    gaps = v_star - context.q_star
    is_met = (visits > 0) & (gaps > ROUNDING * jnp.maximum(v_star, 1))
    sums = jnp.where(is_met, visits * gaps, 0).sum((1, 2))
    bounds = step_bounds(
        least_gaps=jnp.where(is_met, gaps, jnp.inf).min((1, 2)),
        cells=problem.num_states * problem.num_actions,
        iota=log_term(problem, agent.planned_episodes, agent.delta, jnp),
        c1=agent.c1,
    )
    scale = context.mdp.reward_scale
    return {
        "gap_sum": sums.sum() * scale,
        "gap_sum_bound": bounds.sum() * scale,
        "gap_bound_slack": jnp.where(sums > 0, bounds - sums, jnp.inf).min() * scale,
    }
