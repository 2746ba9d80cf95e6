"""The agents, and the protocol for writing your own."""

from qlucb_jax._settings import static
from qlucb_jax.agents.bernstein import UCBBernstein
from qlucb_jax.agents.doubling import Doubling
from qlucb_jax.agents.epsilon_greedy import EpsilonGreedy
from qlucb_jax.agents.greedy_ucbvi import GreedyUCBVI
from qlucb_jax.agents.hoeffding import UCBHoeffding
from qlucb_jax.agents.model import ModelAgent, backward_induction
from qlucb_jax.agents.optql import OptQL
from qlucb_jax.agents.protocol import (
    Agent,
    CellAgent,
    EpisodeAgent,
    Greedy,
    PhasedAgent,
    Problem,
    Trajectory,
    Visit,
    greedy,
)
from qlucb_jax.agents.psrl import PSRL
from qlucb_jax.agents.randql import RandQL
from qlucb_jax.agents.rlsvi import RLSVI
from qlucb_jax.agents.ucbmq import UCBMQ
from qlucb_jax.agents.ucbvi import UCBVI

__all__ = [
    "PSRL",
    "RLSVI",
    "UCBMQ",
    "UCBVI",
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
    "RandQL",
    "Trajectory",
    "UCBBernstein",
    "UCBHoeffding",
    "Visit",
    "backward_induction",
    "greedy",
    "static",
]
