"""The agents, and the protocol for writing your own."""

from qlucb_jax._settings import static
from qlucb_jax.agents.amb import AMB
from qlucb_jax.agents.bernstein import UCBBernstein
from qlucb_jax.agents.cell_protocol import CellAgent, Row, Visit
from qlucb_jax.agents.doubling import Doubling
from qlucb_jax.agents.early_settled import QEarlySettled
from qlucb_jax.agents.epsilon_greedy import EpsilonGreedy
from qlucb_jax.agents.greedy_ucbvi import GreedyUCBVI
from qlucb_jax.agents.hoeffding import UCBHoeffding
from qlucb_jax.agents.model import ModelAgent, backward_induction
from qlucb_jax.agents.mvp import MVP
from qlucb_jax.agents.opsrl import OPSRL
from qlucb_jax.agents.optql import OptQL
from qlucb_jax.agents.phases import PhasedAgent
from qlucb_jax.agents.protocol import Agent, EpisodeAgent, Greedy, Problem, Trajectory, greedy
from qlucb_jax.agents.psrl import PSRL
from qlucb_jax.agents.randql import RandQL
from qlucb_jax.agents.restarting import Restarting
from qlucb_jax.agents.rlsvi import RLSVI
from qlucb_jax.agents.ucb2 import UCB2
from qlucb_jax.agents.ucb_advantage import UCBAdvantage
from qlucb_jax.agents.ucbmq import UCBMQ
from qlucb_jax.agents.ucbvi import UCBVI
from qlucb_jax.agents.ucrl2 import UCRL2
from qlucb_jax.agents.ulcb import ULCB
from qlucb_jax.agents.warm_start import WarmStart

__all__ = [
    "AMB",
    "MVP",
    "OPSRL",
    "PSRL",
    "RLSVI",
    "UCB2",
    "UCBMQ",
    "UCBVI",
    "UCRL2",
    "ULCB",
    "Agent",
    "CellAgent",
    "Doubling",
    "EpisodeAgent",
    "EpsilonGreedy",
    "Greedy",
    "GreedyUCBVI",
    "ModelAgent",
    "OptQL",
    "PhasedAgent",
    "Problem",
    "QEarlySettled",
    "RandQL",
    "Restarting",
    "Row",
    "Trajectory",
    "UCBAdvantage",
    "UCBBernstein",
    "UCBHoeffding",
    "Visit",
    "WarmStart",
    "backward_induction",
    "greedy",
    "static",
]
