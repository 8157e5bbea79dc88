"""The maximum flow of Boykov and Kolmogorov (2004): two search trees grow until they meet, and are then mended."""

from andor_runtime.fields.graph import Flags, Floats, Ints, Longs
from andor_runtime.kernels.jit import helper
from andor_runtime.kernels.primitives import minimum
from andor_runtime.kernels.structs import Struct

NO_TREE, SOURCE, SINK = 0, 1, -1
_TERMINAL, _ORPHAN, _FAR = -1, -2, 2**30


class Network(Struct):
    """Node `v` has the arcs from `starts[v]` to `stops[v]`. Its `excess` is its capacity from the source, less that to
    the sink. Its parent is the arc towards its tree's terminal, and its depth was right at the time of its stamp."""

    starts: Longs
    stops: Longs
    heads: Ints
    sisters: Ints
    capacities: Floats
    excess: Floats
    trees: Flags
    parents: Ints
    stamps: Ints
    depths: Ints
    is_active: Flags
    active: Ints  # A ring, as are the orphans. Each has room for a power of two.
    orphans: Ints


@helper
def _depth(it: Network, node: int, now: int) -> int:
    """How far the node is from its terminal, or `_FAR` if it hangs from an orphan. Stamps the way there."""
    at, depth = node, 0
    while it.stamps[at] != now:
        arc = it.parents[at]
        if arc == _ORPHAN:
            return _FAR
        if arc == _TERMINAL:
            it.stamps[at], it.depths[at] = now, 1
        else:
            at, depth = it.heads[arc], depth + 1
    depth += it.depths[at]
    left = depth
    while it.stamps[node] != now:
        it.stamps[node], it.depths[node], left = now, left, left - 1
        node = it.heads[it.parents[node]]
    return int(depth)


@helper
def _augment(it: Network, bridge: int) -> int:
    """Sends all that fits from the source over this arc to the sink. Gives the number of orphans that this makes."""
    flow, orphans, capacities = it.capacities[bridge], 0, it.capacities
    for side in range(2):
        node = it.heads[bridge if side else it.sisters[bridge]]
        while it.parents[node] >= 0:
            arc = it.parents[node]
            flow, node = minimum(flow, capacities[arc if side else it.sisters[arc]]), it.heads[arc]
        flow = minimum(flow, abs(it.excess[node]))
    capacities[bridge] -= flow
    capacities[it.sisters[bridge]] += flow
    for side in range(2):
        node = it.heads[bridge if side else it.sisters[bridge]]
        while it.parents[node] >= 0:
            arc = it.parents[node]
            along = arc if side else it.sisters[arc]
            capacities[along] -= flow
            capacities[it.sisters[along]] += flow
            if capacities[along] <= 0:
                it.parents[node], it.orphans[orphans], orphans = _ORPHAN, node, orphans + 1
            node = it.heads[arc]
        it.excess[node] += flow if side else -flow
        if it.excess[node] == 0:
            it.parents[node], it.orphans[orphans], orphans = _ORPHAN, node, orphans + 1
    return orphans


@helper
def _activate(it: Network, node: int, end: int) -> int:
    it.active[end & (len(it.active) - 1)] = node
    end, it.is_active[node] = end + 1 - it.is_active[node], 1
    return int(end)


@helper
def _adopt(it: Network, orphans: int, now: int, end: int) -> int:
    """Finds each orphan a parent in its tree, or else frees it. Gives the new end of the active nodes."""
    done, mask = 0, len(it.orphans) - 1
    while done < orphans:
        node, done = it.orphans[done & mask], done + 1
        tree, parent, least = it.trees[node], _ORPHAN, _FAR
        for arc in range(it.starts[node], it.stops[node]):
            if it.trees[it.heads[arc]] == tree and it.capacities[arc if tree == SINK else it.sisters[arc]] > 0:
                depth = _depth(it, it.heads[arc], now)
                parent, least = (arc, depth) if depth < least else (parent, least)
        if parent != _ORPHAN:
            it.parents[node], it.stamps[node], it.depths[node] = parent, now, least + 1
            continue
        it.trees[node] = NO_TREE
        for arc in range(it.starts[node], it.stops[node]):
            other = it.heads[arc]
            if it.trees[other] == tree:
                if it.capacities[arc if tree == SINK else it.sisters[arc]] > 0:
                    end = _activate(it, other, end)
                if it.parents[other] == it.sisters[arc]:
                    it.parents[other], it.orphans[orphans & mask], orphans = _ORPHAN, other, orphans + 1
    return end


@helper
def cut(it: Network, nodes: Ints, count: int) -> None:
    """Afterwards, the first `count` of the nodes are in the source's tree just if the source can still reach them."""
    excess, capacities, end = it.excess, it.capacities, 0
    for k in range(count):  # Most flow goes no further than a neighbour, and needs no search.
        node = nodes[k]
        for arc in range(it.starts[node], it.stops[node] if excess[node] > 0 else 0):
            other = it.heads[arc]
            flow = max(0.0, minimum(minimum(excess[node], capacities[arc]), -excess[other]))
            excess[node], excess[other] = excess[node] - flow, excess[other] + flow
            capacities[arc] -= flow
            capacities[it.sisters[arc]] += flow
    for k in range(count):
        node = nodes[k]
        it.trees[node] = (excess[node] > 0) - (excess[node] < 0)
        it.parents[node], it.stamps[node], it.depths[node], it.is_active[node] = _TERMINAL, 0, 1, 0
        # The sink's tree need not grow: the source's finds every path that there is.
        end = _activate(it, node, end) if excess[node] > 0 else end
    done, now = 0, 0
    while done < end:
        node, bridge = it.active[done & (len(it.active) - 1)], -1
        tree = it.trees[node]
        for arc in range(it.starts[node], it.stops[node] if tree else 0):
            other, back = it.heads[arc], it.sisters[arc]
            if capacities[arc if tree == SOURCE else back] <= 0:
                continue
            if it.trees[other] == -tree:
                bridge = arc if tree == SOURCE else back
                break
            if it.trees[other] == NO_TREE:
                it.trees[other], end = tree, _activate(it, other, end)
            elif it.stamps[other] > it.stamps[node] or it.depths[other] <= it.depths[node]:
                continue
            it.parents[other], it.stamps[other], it.depths[other] = back, it.stamps[node], it.depths[node] + 1
        if bridge < 0:
            it.is_active[node], done = 0, done + 1
        else:
            now += 1
            end = _adopt(it, _augment(it, bridge), now, end)
