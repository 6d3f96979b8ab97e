# The public API.

from .api.fits import analyse as analyse
from .api.fits import fitted as fitted
from .api.report_writer import report as report
from .api.sweep_runner import sweep as sweep
from .auditing.auditor import Audit as Audit
from .auditing.auditor import audit as audit
from .diffusion.rules.attacks import Forgery as Forgery
from .diffusion.rules.weighted_average import average as average
from .errors import InputError as InputError
from .inspection.queries import show as show
from .live.consortium_setup import deploy_consortium as deploy_consortium
from .live.consortium_setup import init_consortium as init_consortium
from .live.key_files import make_key as make_key
from .live.local_consortium import up as up
from .live.node import node as node
from .plotting.style import figure_style as figure_style
from .registry import activation as activation
from .registry import adapt_rule as adapt_rule
from .registry import aggregator_attack as aggregator_attack
from .registry import attack as attack
from .registry import basis as basis
from .registry import combine_rule as combine_rule
from .registry import diffusion_attack as diffusion_attack
from .registry import model as model
from .registry import screen as screen
from .registry import weighting as weighting
from .regression.fitted_model import Fit as Fit
from .runs.ledger import ChainError as ChainError
from .runs.result import Result as Result
from .runs.result import Stopped as Stopped
from .scenarios.builtins import builtins as builtins
from .scenarios.builtins import init as init
from .scenarios.loading import load as load
from .scenarios.plugins import load_plugin as load_plugin
from .simulation.run import Deployment as Deployment
from .simulation.run import deploy as deploy
from .simulation.run import run as run
from .sweeps.reproduction import Reproduction as Reproduction
from .sweeps.reproduction import reproduce as reproduce
from .sweeps.results import Sweep as Sweep
from .workload.scenario import Scenario as Scenario
from .znn.rules.attacks import Claim as Claim
from .znn.rules.screening import Screening as Screening

__version__: str
