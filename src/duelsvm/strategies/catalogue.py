"""The registered strategies, by name."""

from importlib import import_module

from duelsvm.strategies import STRATEGY_MODULES
from duelsvm.strategies.strategy import Strategy

STRATEGIES: dict[str, Strategy] = {
    name: getattr(import_module(module), name.upper()) for name, module in STRATEGY_MODULES.items()
}
PLAYS = tuple(dict.fromkeys(strategy.play for strategy in STRATEGIES.values()))
PAIRWISE = tuple(name for name, strategy in STRATEGIES.items() if strategy.family.is_pairwise)
