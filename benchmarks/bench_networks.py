"""PN on published Bayesian networks, from file to answer, against pyAgrum on a hand-built twin network.

Usage: python -m benchmarks.bench_networks [FOLDER [NETWORK ...]], where the folder holds .bif.gz files.
"""

import functools
import gzip
import multiprocessing
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pyagrum
from threadpoolctl import threadpool_limits

import scm
from benchmarks.timing import duration, print_table
from cfinv import LimitError

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "networks"
COUPLINGS = ("monotone", "independent")
ENGINES = (pyagrum.LazyPropagation, pyagrum.VariableElimination)
PEER_BYTES, PEER_SECONDS = 6 * 2**30, 8


def our_pn(file, coupling, cause, effect, causes, effects):
    model = scm.load(file, coupling=coupling)
    return scm.causation(model, cause, effect, cause_values=causes, effect_values=effects).pn


def peer_pn(file, coupling, cause, effect, causes, effects, engine, with_noise):
    """The loaded network is the factual world, and only what lies between cause and effect is copied.

    A copy either shares a quantile node with its original, or is drawn given the original and its parents.
    """
    net = pyagrum.loadBN(str(file))
    between = net.descendants(cause) & (net.ancestors(effect) | {net.idFromName(effect)})
    copies, filled = {}, []
    net.beginTopologyTransformation()
    for name in [net.variable(node).name() for node in net.topologicalOrder() if node in between]:
        table = net.cpt(name)
        parents, law = table.names[:0:-1], table.toarray()
        factual, other = (law[tuple(x if each == cause else slice(None) for each in parents)] for x in causes)
        others = [parent for parent in parents if parent != cause]
        copies[name] = copy = f"{name}_copy"
        net.add(copy, law.shape[-1])
        if with_noise:
            widths, own, new = quantile_tables(law, other)
            net.add(noise := f"{name}_noise", len(widths))
            net.addArc(noise, name)
            filled += [(noise, widths), (name, own), (copy, new)]
            inputs = [noise, *(copies.get(parent, parent) for parent in others)]
        else:
            is_copied = [parent in copies for parent in others]
            filled.append((copy, chained(factual, other, coupling, is_copied, cause in parents)))
            inputs = [*others, name, *(copies[parent] for parent in others if parent in copies)]
        for parent in reversed(inputs):
            net.addArc(parent, copy)
    net.endTopologyTransformation()
    for name, law in filled:
        net.cpt(name).fillWith(law.ravel().tolist())
    inference = engine(net)
    inference.setNumberOfThreads(1)
    inference.setEvidence({cause: causes[0], effect: effects[0]})
    inference.addTarget(copies[effect])
    return inference.posterior(copies[effect])[effects[1]]


def quantile_tables(*laws):
    """The law of a quantile node, then each table as a function of it, with that node's axis first."""
    ends = np.unique(np.append(laws[0].cumsum(-1)[..., :-1].round(12).clip(0, 1), [0, 0.5, 1]))
    middles = (ends[1:] + ends[:-1]) / 2
    picks = [(middles[:, None] > law.cumsum(-1)[..., None, :-1]).sum(-1) for law in laws]
    return np.diff(ends), *(np.eye(laws[0].shape[-1])[np.moveaxis(pick, -1, 0)] for pick in picks)


def chained(factual, other, coupling, is_copied, reads_cause):
    """P(copy | parents, original, the parents' copies), with the axes in that order."""
    count, extra = len(is_copied), sum(is_copied)
    first = factual.reshape(factual.shape + (1,) * (extra + 1))
    shared = [axis for axis in range(count) if not is_copied[axis]]

    def as_second(array):
        lead = [1 if copied else size for copied, size in zip(is_copied, array.shape, strict=False)]
        moved = array.transpose(shared + [axis for axis in range(count + 1) if axis not in shared])
        return moved.reshape(*lead, 1, *moved.shape[len(shared) :])

    if coupling == "monotone":
        upper, other_upper = factual.cumsum(-1).reshape(first.shape), as_second(other.cumsum(-1))
        overlap = np.minimum(upper, other_upper) - np.maximum(upper - first, other_upper - as_second(other))
        overlap = overlap.clip(0) + 1e-30
        return overlap / overlap.sum(-1, keepdims=True)
    rows = np.arange(factual[..., 0].size).reshape(*factual.shape[:-1], 1)
    same = (rows.reshape(rows.shape + (1,) * (extra + 1)) == as_second(rows)) & (not reads_cause)
    size = factual.shape[-1]
    return np.where(same, np.eye(size).reshape(size, *[1] * extra, size), as_second(other))


def questions(model):
    """Three pairs of cause and effect: the median, upper quartile and top, by the nodes that lie between."""
    graph = model.graph
    above = {name: nx.ancestors(graph, name) | {name} for name in graph}
    below = {name: nx.descendants(graph, name) for name in graph}
    pairs = sorted((len(below[x] & above[y]), x, y) for x in graph for y in below[x])
    for share in (0.5, 0.75, 1):
        between, cause, effect = pairs[round(share * (len(pairs) - 1))]
        law = model.distribution([cause, effect])
        x, y = max(law, key=law.get)
        other_x = next(value for value in reversed(model.values(cause)) if value != x)
        under = model.distribution([scm.at(effect, **{cause: other_x})])
        other_y = max((v for v in model.values(effect) if v != y), key=lambda v: under.get((v,), 0))
        yield between, cause, effect, (x, other_x), (y, other_y)


def finishes(call):
    """The call's seconds in a process of its own, or None if it runs out of time or memory."""
    seconds = multiprocessing.Value("d", -1)

    def limited():
        resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (PEER_SECONDS, PEER_SECONDS))
        sys.stderr = None  # a failure is reported in the table
        call()
        seconds.value = time.process_time()

    (process := multiprocessing.get_context("fork").Process(target=limited)).start()
    process.join()
    return seconds.value if seconds.value >= 0 else None


def cpu_seconds(*calls, budget=0.3):
    """The least CPU time of each call. They take turns, each of a few runs, so that all find warm caches."""
    best, start = [float("inf")] * len(calls), time.process_time()
    while best[0] == float("inf") or time.process_time() < start + budget:
        for index, call in enumerate(calls):
            for _ in range(5):
                before = time.process_time()
                call()
                best[index] = min(best[index], time.process_time() - before)
                if best[index] > budget:
                    break
    return best


def compare(file, coupling, cause, effect, causes, effects, plain):
    ours = functools.partial(our_pn, plain, coupling, cause, effect, causes, effects)
    states = [states_in(plain, name) for name in (cause, effect)]
    codes = [
        [order.index(str(v)) for v in pair] for order, pair in zip(states, (causes, effects), strict=True)
    ]
    peers = [
        functools.partial(peer_pn, file, coupling, cause, effect, *codes, engine, with_noise)
        for engine in ENGINES
        for with_noise in ([False, True] if coupling == "monotone" else [False])
    ]
    tried = [(seconds, peer) for peer in peers if (seconds := finishes(peer)) is not None]
    peers = [peer for seconds, peer in tried if seconds < 0.02 + 2 * min(each for each, _ in tried)]
    try:
        pn = ours()
    except LimitError:
        return "", "refused", duration(min(cpu_seconds(*peers))) if peers else "fails", ""
    for peer in peers:  # pyAgrum reads a file's numbers as float32
        np.testing.assert_allclose(pn, peer(), atol=1e-5)
    own, *theirs = cpu_seconds(ours, *peers)
    if not theirs:
        return f"{pn:.4f}", duration(own), "fails", ""
    return f"{pn:.4f}", duration(own), duration(min(theirs)), f"{min(theirs) / own:.1f}x"


def states_in(file, name):
    listed = re.search(rf"variable {name} {{[^{{]*{{(.*?)}}", file.read_text())[1]
    return [state.strip() for state in listed.split(",")]


def readable_by_peer(text):
    """pyAgrum rejects signs in the names of states, so they become letters."""

    def plain(match):
        return re.sub(r"[^\w\s,]", lambda sign: f"x{ord(sign[0])}", match[0])

    return re.sub(r"(?<=\] \{).*(?=\};)|(?<=\n  \().*(?=\))", plain, text)


if __name__ == "__main__":
    folder, rows = Path(sys.argv[1]) if sys.argv[1:] else FOLDER, []
    if not folder.is_dir():
        print(f"\nNo networks to time: {folder} is not a folder.")
        sys.exit()
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as scratch:
        for packed in sorted(folder.glob("*.bif.gz"), key=lambda file: file.stat().st_size):
            if sys.argv[2:] and packed.name.split(".")[0] not in sys.argv[2:]:
                continue
            # pyAgrum reads no compressed file, so both get a plain one.
            text, file = gzip.decompress(packed.read_bytes()).decode(), Path(scratch, packed.stem)
            file.write_text(readable_by_peer(text))
            (plain := file.with_suffix(".orig")).write_text(text)
            model = scm.load(plain)
            for between, *question in questions(model):
                for coupling in COUPLINGS:
                    found = compare(file, coupling, *question, plain)
                    rows.append((file.stem, " on ".join(question[:2]), between, coupling, *found))
    columns = ["Network", "Cause on effect", "Copied nodes", "Coupling", "PN", "cfinv", "pyAgrum", "Ratio"]
    print_table(f"PN from file to answer, pyAgrum {pyagrum.__version__}", columns, rows)
