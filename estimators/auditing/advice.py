"""What to do after an audit."""

from cfinv.errors import option, worded
from cfinv.report.phrases import keep_checking, tool
from cfinv.report.verdicts import GateVerdict
from cfinv.structure import Structure


def next_steps(verdict: GateVerdict, structure: Structure, offers_limit: bool) -> list[str]:
    """``offers_limit`` says that there is a gap to set a limit on, and that none was set."""
    limit = f"`{worded('max_gap=0.05', '--max-gap 0.05')}`"
    both = worded('structure="unknown"', "--structure unknown")
    if verdict is GateVerdict.FAILED:
        return [
            f"Make sure that {structure} is the structure of your data, since another can call for another "
            f"test. `{both}` shows both tests.",
            "To reduce the dependence, wrap a model on a table in `estimators.RepairedClassifier`, or train "
            f"a text model with {tool('train')}. Then audit it on new rows, with these predictions as "
            f"`{option('baseline')}`.",
            *[f"If a small gap is acceptable, set a limit: {limit} allows 5 points."] * offers_limit,
        ]
    if verdict is GateVerdict.INCONCLUSIVE:
        return [
            "Do not take this for a pass. Deal with the cause that the verdict names, and audit again.",
            "Where groups are small, collect more of their rows, or merge them with similar groups.",
        ]
    return [
        *[f"This pass does not show that the gap is small. {limit} tests that it is under 5 points."]
        * offers_limit,
        f"An audit compares groups. To see whether single answers change with Z, use {tool('stress')} for "
        "texts or `estimators.stress` for a table.",
        keep_checking(),
    ]


def without_structure() -> list[str]:
    """The steps after an audit that had no structure, and so no verdict."""
    return [
        "Decide how the data came about. Does the label cause the input, as an opinion causes a review? Or "
        "does the input cause the label, as a review causes its helpfulness votes?",
        f"Audit again with that `{option('structure')}` for a verdict. For a graph of your own, "
        f"`{worded('scm.derive_signatures', 'cfinv signatures')}` says which test applies.",
    ]
