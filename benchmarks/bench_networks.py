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
PEER_BYTES, PEER_SECONDS = 6 * 2**30, 20


def our_pn(file, coupling, cause, effect, causes, effects):
    model = scm.load(file, coupling=coupling)
    return scm.causation(model, cause, effect, cause_values=causes, effect_values=effects).pn


def peer_pn(file, coupling, cause, effect, causes, effects, engine, with_noise):
    """The loaded network is the factual world, and only what lies between cause and effect is copied.

    A copy either shares a quantile node with its original, or is drawn given the original and its parents.
    """
    net = pyagrum.loadBN(str(file))
    between = net.descendants(cause) & (net.ancestors(effect) | {net.idFromName(effect)})
    copies = {}
    net.beginTopologyTransformation()
    filled = []
    for name in [net.variable(node).name() for node in net.topologicalOrder() if node in between]:
        table = net.cpt(name)
        parents, law = table.names[:0:-1], table.toarray()
        other = law[tuple(causes[1] if parent == cause else slice(None) for parent in parents)]
        copies[name] = copy = f"{name}_copy"
        net.add(copy, size := law.shape[-1])
        inputs = [copies.get(parent, parent) for parent in parents if parent != cause]
        if with_noise:
            ends = np.unique(np.append(law.cumsum(-1)[..., :-1].round(12).clip(0, 1), [0, 1]))
            middles, noise = (ends[1:] + ends[:-1]) / 2, f"{name}_noise"
            net.add(pyagrum.RangeVariable(noise, "", 0, max(len(middles) - 1, 1)))
            widths = np.diff(ends)
            if len(middles) == 1:
                middles, widths = middles.repeat(2), widths.repeat(2) / 2
            net.addArc(noise, name)
            picks = [(middles[:, None] > each.cumsum(-1)[..., None, :-1]).sum(-1) for each in (law, other)]
            own, new = (np.eye(size)[np.moveaxis(pick, -1, 0)] for pick in picks)
            filled += [(noise, widths), (name, own), (copy, new)]
            inputs = [noise, *inputs]
        else:
            seen = [parent for parent in parents if parent != cause and parent in copies]
            factual = law[tuple(causes[0] if parent == cause else slice(None) for parent in parents)]
            joint = chained(
                factual,
                other,
                coupling,
                [each in copies for each in parents if each != cause],
                cause in parents,
            )
            filled.append((copy, joint))
            inputs = [*(each for each in parents if each != cause), name, *map(copies.get, seen)]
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
        others = [next(v for v in model.values(n) if v != own) for n, own in ((cause, x), (effect, y))]
        yield between, cause, effect, (x, others[0]), (y, others[1])


def finishes(call):
    """The call's seconds in a process of its own, or None if it runs out of time or memory."""
    seconds = multiprocessing.Value("d", -1)

    def limited():
        resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (PEER_SECONDS, PEER_SECONDS))
        sys.stderr = None
        call()
        seconds.value = time.process_time()

    (process := multiprocessing.get_context("fork").Process(target=limited)).start()
    process.join()
    return seconds.value if seconds.value >= 0 else None


def cpu_seconds(*calls, budget=0.5):
    """The least CPU time of each call. They take turns, and one that is far behind the last drops out."""
    best, start = [float("inf")] * len(calls), time.process_time()
    while best[0] == float("inf") or time.process_time() < start + budget:
        for index, call in enumerate(calls):
            before = time.process_time()
            call()
            best[index] = min(best[index], time.process_time() - before)
    return best


def compare(file, coupling, cause, effect, causes, effects, plain, model):
    ours = functools.partial(our_pn, plain, coupling, cause, effect, causes, effects)
    states = [states_in(file, name) for name in (cause, effect)]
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
    for peer in peers[:1] + peers[-1:] * (len(peers) > 2):  # pyAgrum reads a file's numbers as float32
        np.testing.assert_allclose(pn, peer(), atol=1e-5)
    own, *theirs = cpu_seconds(ours, *peers)
    if not theirs:
        return f"{pn:.4f}", duration(own), "fails", ""
    return f"{pn:.4f}", duration(own), duration(min(theirs)), f"{min(theirs) / own:.1f}x"


def states_in(file, name):
    listed = re.search(rf"variable {name} {{[^{{]*{{(.*?)}}", file.with_suffix(".orig").read_text())[1]
    return [state.strip() for state in listed.split(",")]


def readable_by_peer(text):
    """pyAgrum rejects signs in the names of states, so they become letters."""

    def plain(match):
        return re.sub(r"[^\w\s,]", lambda sign: f"x{ord(sign[0])}", match[0])

    return re.sub(r"(?<=\] \{).*(?=\};)|(?<=\n  \().*(?=\))", plain, text)


if __name__ == "__main__":
    folder, rows = Path(sys.argv[1]) if sys.argv[1:] else FOLDER, []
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
                    found = compare(file, coupling, *question, plain, model)
                    rows.append((file.stem, " on ".join(question[:2]), between, coupling, *found))
                    print(*rows[-1], file=sys.stderr, flush=True)
    columns = ["Network", "Cause on effect", "Copied nodes", "Coupling", "PN", "cfinv", "pyAgrum", "Ratio"]
    print_table(f"PN from file to answer, pyAgrum {pyagrum.__version__}", columns, rows)
