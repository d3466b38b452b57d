"""Finding an experiment by its name."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any, get_args

from cfinv.errors import CfinvError, unknown
from cfinv.report.results import Result

_MODULES = {
    "anti-causal": "veitch2021.anti_causal",
    "causal": "veitch2021.causal",
    "joshi-probing": "joshi2022.probing",
    "joshi-subsampling": "joshi2022.subsampling",
    "mnli": "veitch2021.mnli",
    "synthetic": "veitch2021.synthetic",
}


def experiment_names() -> list[str]:
    """The names that ``experiment`` takes."""
    return list(_MODULES)


def experiment(name: str, **options: Any) -> Result:
    """Run an experiment from raw files to tables and figures: the Python form of ``cfinv experiment``.

    The options are the command's, with underscores. One that is None keeps its default, and one that this
    experiment would ignore is an error. Without ``data``, it runs on a generated corpus.
    """
    if name not in experiment_names():
        raise unknown("experiment", name, experiment_names())
    run = importlib.import_module(f"textexp.experiments.{_MODULES[name]}").run
    given = {option: value for option, value in options.items() if value is not None}
    accepted = _options_of(run)
    if ignored := [option for option in given if option not in accepted]:
        raise CfinvError(
            f"the experiment {name!r} has no use for {flags(ignored)}; it takes {flags(accepted)}"
        )
    for count in ("rows", "seeds"):
        if given.get(count, 1) < 1:
            raise CfinvError(f"--{count} must be at least 1, not {given[count]}")
    return run(**given)


def flags(options: list[str]) -> str:
    """Options as the command line spells them."""
    return ", ".join(f"--{option.replace('_', '-')}" for option in options)


def _options_of(run: Callable[..., Result]) -> list[str]:
    """The function's parameters, where ``**options: Unpack[Options]`` stands for the keys of ``Options``."""
    names: list[str] = []
    for name, parameter in inspect.signature(run).parameters.items():
        is_rest = parameter.kind is parameter.VAR_KEYWORD
        names += get_args(parameter.annotation)[0].__annotations__ if is_rest else [name]
    return names
