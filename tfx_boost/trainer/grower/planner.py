"""Decides what the threads do next. It runs on one thread, between phases.

    START -> [BUILD -> reduce] -> SEARCH -> PARTITION -> [BUILD -> reduce] -> SEARCH ... -> ASSIGN

Where doubts are pooled, a SEARCH that leaves any is followed by [COUNT -> reduce] -> SETTLE.

Nothing that shapes the tree or numbers its nodes depends on the threads or on this worker's rows.
"""

from typing import Any

import numpy as np

from tfx_boost.runtime.jit import inlined, splitmix64, subroutine
from tfx_boost.trainer.grower import workspace as ws
from tfx_boost.trainer.grower.histograms import clear
from tfx_boost.trainer.grower.workspace import NONE, Workspace


@subroutine
def best_of(proposals: np.ndarray) -> tuple[int, bool]:
    """The first of the best splits, or NONE, and whether any cut at all was allowed."""
    best, best_gain, has_cuts = NONE, 0.0, False
    for place in range(len(proposals)):
        split = proposals[place]
        has_cuts = has_cuts or split.has_cuts
        if split.column != NONE and (best == NONE or split.penalized_gain > best_gain):
            best, best_gain = place, split.penalized_gain
    return best, has_cuts


@subroutine
def outranks(gain: float, column: int, best: Any) -> bool:
    """Whether a cut with this penalized gain, if any, would take the place of the `best` split."""
    if gain == -np.inf:
        return False
    if best.column == NONE or gain > best.penalized_gain:
        return True
    return gain == best.penalized_gain and column <= best.column


@subroutine
def keep_doubts(space: Workspace, n_blocks: int) -> bool:
    """Drop the doubted cuts that could not win, and return whether any is left."""
    state, is_any_left = space.state[0], False
    for candidate in range(2 * state.n_jobs):
        doubts, proposals = space.doubts[candidate], space.proposals[candidate]
        best = proposals[max(best_of(proposals[: n_blocks * state.strips])[0], 0)]
        for column in range(len(doubts)):
            if outranks(doubts[column], column, best):
                is_any_left = True
            else:
                doubts[column] = -np.inf
    return is_any_left


@subroutine
def accept_proposals(space: Workspace, n_blocks: int) -> None:
    """Give each searched node its best split, and keep its histogram if its children need it."""
    rules, state, nodes = space.rules[0], space.state[0], space.nodes
    n_outputs = space.values.shape[1]
    for turn in range(2 * state.n_jobs):
        job = space.jobs[turn >> 1]
        # Left first, whichever was built.
        candidate = turn ^ 1 if job.sibling < job.built else turn
        index = job.sibling if candidate & 1 else job.built
        if index == NONE:
            continue
        node, proposals = nodes[index], space.proposals[candidate]
        best, has_cuts = best_of(proposals[: n_blocks * state.strips])
        may_retry = rules.retries and not job.is_retry and node.rows >= rules.min_samples_split
        if may_retry and not has_cuts:
            space.retried[state.n_retried] = index
            state.n_retried += 1
        is_open = best != NONE and state.n_nodes + 2 <= len(nodes)
        if is_open:
            space.splits[index] = proposals[best]
            node.left = state.n_nodes
            state.n_nodes += 2
            space.open_nodes[state.n_open] = index
            state.n_open += 1
            values = space.proposed_values[candidate, best]
            direction = space.monotone[proposals[best].column]
            middle = (values[0] + values[n_outputs]) / 2
            for side in range(2):
                child = nodes[node.left + side]
                child.rows, child.parent, child.depth, child.slot = 0, index, node.depth + 1, NONE
                child.is_split = child.has_rows = False
                is_above = direction * (2 * side - 1)
                child.lowest = middle if is_above > 0 else node.lowest
                child.highest = middle if is_above < 0 else node.highest
                for output in range(n_outputs):
                    space.values[node.left + side, output] = values[side * n_outputs + output]

        is_useful = rules.growth != ws.BY_LAYER and node.depth + 1 < rules.max_depth
        has_room = state.n_kept + 2 * rules.batch < len(space.histograms)
        if is_open and is_useful and has_room and not job.is_small:
            state.n_kept += 1
        else:
            space.free_slots[state.n_free] = node.slot
            state.n_free += 1
            node.slot = NONE
    state.n_jobs = 0


@subroutine
def choose_parents(space: Workspace) -> None:
    """Make proposed splits, and list those whose children may be split in turn."""
    rules, state, waiting = space.rules[0], space.state[0], space.open_nodes
    state.n_parents = 0
    while state.n_open and state.n_parents < rules.batch and state.n_leaves < rules.max_leaves:
        # Taking the newest first bounds how many histograms are kept.
        state.n_open -= 1
        place = state.n_open
        if rules.growth == ws.BY_LEAF:
            for other in range(state.n_open):
                gain = space.splits[waiting[other]].penalized_gain
                if gain > space.splits[waiting[place]].penalized_gain:
                    place = other
        index = waiting[place]
        waiting[place] = waiting[state.n_open]
        node = space.nodes[index]
        node.is_split = True
        state.n_leaves += 1
        if node.depth + 1 < rules.max_depth and state.n_leaves < rules.max_leaves:
            space.parents[state.n_parents] = index
            state.n_parents += 1
            space.nodes[node.left].has_rows = space.nodes[node.left + 1].has_rows = True


@subroutine
def rows_here(segments: np.ndarray, n_lanes: int) -> int:
    count = 0
    for lane in range(n_lanes):
        count += segments[lane, 1] - segments[lane, 0]
    return count


@inlined
def add_job(jobs: np.ndarray, count: int, built: int, sibling: int) -> int:
    job = jobs[count]
    job.built, job.sibling, job.is_retry = built, sibling, False
    return count + 1


@subroutine
def list_jobs(space: Workspace) -> None:
    """List the nodes to search: the children of this step's parents, or else fresh nodes."""
    rules, state, nodes, jobs = space.rules[0], space.state[0], space.nodes, space.jobs
    count = 0
    for place in range(0 if rules.growth == ws.BY_LAYER else state.n_parents):
        index = space.parents[place]
        parent = nodes[index]
        if rules.is_distributed:
            left_is_smaller = space.splits[index].left_share < 0.5
        else:
            n_left = rows_here(space.segments[np.int64(parent.left)], rules.n_lanes)
            left_is_smaller = 2 * n_left < rows_here(space.segments[index], rules.n_lanes)
        smaller = parent.left + (0 if left_is_smaller else 1)
        larger = 2 * parent.left + 1 - smaller
        if parent.slot != NONE:
            state.n_kept -= 1
            if parent.rows > rules.small_rows:
                nodes[larger].slot = parent.slot
                jobs[count].parent_rows = parent.rows
                count = add_job(jobs, count, smaller, larger)
                continue
            space.free_slots[state.n_free] = parent.slot
            state.n_free += 1
        for side in range(2):
            count = add_job(jobs, count, parent.left + side, NONE)
    for place in range(state.n_retried):
        count = add_job(jobs, count, space.retried[place], NONE)
        jobs[place].is_retry, nodes[jobs[place].built].rows = True, 0
    state.n_parents = state.n_retried = 0
    while state.next_fresh < state.last_fresh and count < len(jobs):
        count = add_job(jobs, count, state.next_fresh, NONE)
        state.next_fresh += 1
    state.n_jobs = count


@subroutine
def prepare_jobs(space: Workspace, n_blocks: int) -> bool:
    """Give the jobs their slots and columns, and return whether any is prebuilt."""
    rules, state, columns = space.rules[0], space.state[0], space.tree_columns
    is_any_prebuilt = False
    for place in range(state.n_jobs):
        job = space.jobs[place]
        state.n_free -= 1
        slot = space.nodes[job.built].slot = space.free_slots[state.n_free]
        n_rows = rows_here(space.segments[job.built], rules.n_lanes)
        job.is_small = job.sibling == NONE and n_rows <= rules.small_rows
        job.is_divided = n_rows >= rules.divided_rows and not job.is_small
        job.is_prebuilt = job.is_divided or (n_rows >= rules.prebuilt_rows and not job.is_small)
        is_few = n_rows < min(rules.subtracted_rows, rules.divided_rows)
        job.is_subtracted = job.sibling != NONE and is_few
        is_any_prebuilt = is_any_prebuilt or job.is_prebuilt
        if job.is_divided:
            for channel in range(space.histograms.shape[1]):
                clear(space.histograms[slot, channel])
        for side in range(1 if job.sibling == NONE else 2):
            allowed, space.floors[2 * place + side] = space.allowed[2 * place + side], -np.inf
            for column in range(len(allowed)):
                allowed[column] = False
            # Floyd's algorithm draws a subset without shuffling.
            key = splitmix64(rules.key, job.sibling if side else job.built)
            n_skipped = 0 if job.is_retry else len(columns) - rules.node_columns
            for top in range(n_skipped, len(columns)):
                pick = top
                if n_skipped:
                    pick = ((splitmix64(key, top) >> 22) * (top + 1)) >> 31
                allowed[columns[top if allowed[columns[np.uint64(pick)]] else pick]] = True
    is_plenty = state.n_jobs * n_blocks >= 2 * rules.n_threads
    state.strips = 1 if is_plenty else space.proposals.shape[1] // n_blocks
    return is_any_prebuilt


@inlined
def plan(space: Workspace, n_blocks: int) -> int:
    """Move on to the next phase, and return its number of tasks."""
    state, n_lanes = space.state[0], space.segments.shape[1]
    if state.phase == ws.SEARCH and space.rules[0].pools_doubts and keep_doubts(space, n_blocks):
        state.phase = ws.COUNT
        if space.rules[0].counts_ahead:
            return 2 * state.n_jobs
    if state.phase == ws.COUNT:
        state.phase = ws.SETTLE
        return state.n_jobs * n_blocks * state.strips
    if state.phase == ws.SEARCH or state.phase == ws.SETTLE:
        accept_proposals(space, n_blocks)
    if state.phase != ws.BUILD:
        list_jobs(space)
        if state.n_jobs == 0:
            choose_parents(space)
            state.phase = ws.PARTITION if state.n_parents else ws.ASSIGN
            return max(state.n_parents, 1) * n_lanes
        if prepare_jobs(space, n_blocks):
            state.phase = ws.BUILD
            n_parts = space.rules[0].n_lanes * (1 if space.rules[0].builds_whole else n_blocks)
            return state.n_jobs * space.histograms.shape[1] * n_parts
    state.phase = ws.SEARCH
    return state.n_jobs * n_blocks * state.strips
