"""Find fraud in a stream of payments, and keep learning from confirmed cases.

The examples in these docstrings run in a folder with payments.csv, its recipe.json and bank.model.

>>> import ccrwatch
>>> ccrwatch.load("bank.model").features
['amount', 'shop', 'age']
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ccrwatch.ingest.errors import InputError

if TYPE_CHECKING:
    from ccrwatch.backtesting import Backtest, backtest
    from ccrwatch.client import Client
    from ccrwatch.fitting import fit
    from ccrwatch.scoring import Model, load, read_recipe

__all__ = ["Backtest", "Client", "InputError", "Model", "backtest", "fit", "load", "read_recipe"]

# A name's module is loaded at its first use, so that importing the package costs nothing.
_MODULES = {
    "Backtest": "backtesting",
    "backtest": "backtesting",
    "Client": "client",
    "fit": "fitting",
    "Model": "scoring",
    "load": "scoring",
    "read_recipe": "scoring",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'ccrwatch' has no attribute {name!r}")
    return getattr(import_module(f"ccrwatch.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
