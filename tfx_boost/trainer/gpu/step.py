"""What the planner, on the host, and the GPU tell each other in one step of a tree's growth.

    host: plan -> GPU: partition -> build -> [reduce] -> complete -> search -> host: plan ...

Where a search leaves doubts, count -> [reduce] -> search follows it.

A job has two candidates for a split: its built node and the sibling. A node's rows are a segment of
one of the two lists in `order`, by the parity of its depth. The root's are all rows, and unlisted.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfx_boost.runtime.jit import inlined, kernel, splitmix64
from tfx_boost.trainer.grower import planner
from tfx_boost.trainer.grower.workspace import MAX_BINS, NODE, NONE, SPLIT, Workspace, record

HEADER = record(
    n_parents="i8",
    n_jobs="i8",
    channel="i8",  # The first channel of gradients that the tree is fitted to.
    tile_rows="i8",  # How many rows a block partitions at a time.
    drops_idle="?",  # Whether the root's partition leaves out the rows without a weight.
    may_swap="?",  # Whether to sum the sibling's rows instead, if they are fewer.
)
PARENT = record(
    left_bins=("i8", MAX_BINS // 64),
    node="i8",
    column="i8",
    depth="i8",
    start="i8",
    stop="i8",
    first_tile="i8",
    last_tile="i8",
)
BUILD = record(
    start="i8",  # For a child of this step's parents, the GPU finds the segment.
    stop="i8",
    end="i8",  # The work of this job and all earlier ones.
    parent="i8",  # Its place among this step's parents, or NONE.
    side="i8",
    parent_rows="i8",
    is_swapped="?",
)


class Step(NamedTuple):
    header: np.ndarray
    rules: np.ndarray
    parents: np.ndarray
    moved: np.ndarray
    """(parents, 2). How many rows went to each side."""
    builds: np.ndarray
    counts: np.ndarray
    """For each job, the rows with a weight among those that were summed."""
    nodes: np.ndarray
    """For each candidate. An empty one has no slot."""
    keys: np.ndarray
    values: np.ndarray
    allowed: np.ndarray
    proposals: np.ndarray
    proposed_values: np.ndarray
    n_doubts: np.ndarray


def blank_step(space: Workspace) -> Step:
    (n_candidates, _), n_outputs = space.allowed.shape, space.values.shape[1]
    return Step(
        header=np.zeros(1, HEADER),
        rules=space.rules,
        parents=np.zeros(len(space.parents), PARENT),
        moved=np.zeros((len(space.parents), 2), np.int64),
        builds=np.zeros(len(space.jobs), BUILD),
        counts=np.zeros(len(space.jobs), np.int64),
        nodes=np.zeros(n_candidates, NODE),
        keys=np.zeros(n_candidates, np.int64),
        values=np.zeros((n_candidates, n_outputs)),
        allowed=space.allowed,
        proposals=np.zeros((n_candidates, 1), SPLIT),
        proposed_values=np.zeros((n_candidates, 1, 2 * n_outputs)),
        n_doubts=np.zeros(1, np.int64),
    )


@partial(kernel, also=Path(planner.__file__).parent)
def advance(space: Workspace, step: Step) -> bool:
    """Take in the last step's results and write the next step. False if the tree needs none."""
    header, state = step.header[0], space.state[0]
    _read_results(space, step)
    planner.accept_proposals(space, np.int64(1))
    planner.list_jobs(space)
    header.n_parents = step.n_doubts[0] = 0
    if state.n_jobs == 0:
        planner.choose_parents(space)
        _write_parents(space, step)
        planner.list_jobs(space)
    planner.prepare_jobs(space, np.int64(1))
    _write_jobs(space, step)
    step.rules[0] = space.rules[0]
    return header.n_parents + header.n_jobs > 0


@inlined
def _read_results(space: Workspace, step: Step) -> None:
    header, segments = step.header[0], space.segments
    for place in range(header.n_parents):
        parent = step.parents[place]
        left = space.nodes[parent.node].left
        segments[left, 0, 0] = parent.start
        segments[left, 0, 1] = parent.start + step.moved[place, 0]
        segments[left + 1, 0, 0] = parent.stop - step.moved[place, 1]
        segments[left + 1, 0, 1] = parent.stop
    for candidate in range(2 * header.n_jobs):
        job = space.jobs[candidate >> 1]
        index = job.sibling if candidate & 1 else job.built
        if index != NONE:
            space.nodes[index].rows = step.nodes[candidate].rows
            for output in range(step.values.shape[1]):
                space.values[index, output] = step.values[candidate, output]


@inlined
def _write_parents(space: Workspace, step: Step) -> None:
    header, n_tiles = step.header[0], 0
    header.n_parents = space.state[0].n_parents
    for place in range(header.n_parents):
        parent, index = step.parents[place], space.parents[place]
        split = space.splits[index]
        parent.node, parent.column, parent.depth = index, split.column, space.nodes[index].depth
        for part in range(len(split.left_bins)):
            parent.left_bins[part] = split.left_bins[part]
        parent.start, parent.stop = space.segments[index, 0, 0], space.segments[index, 0, 1]
        parent.first_tile = n_tiles
        n_tiles += (parent.stop - parent.start + header.tile_rows - 1) // header.tile_rows
        parent.last_tile = n_tiles
        step.moved[place, 0] = step.moved[place, 1] = 0


@inlined
def _write_jobs(space: Workspace, step: Step) -> None:
    header = step.header[0]
    header.n_jobs = space.state[0].n_jobs
    for place in range(header.n_jobs):
        job, build = space.jobs[place], step.builds[place]
        build.start, build.stop = space.segments[job.built, 0, 0], space.segments[job.built, 0, 1]
        build.parent, build.parent_rows, build.is_swapped = NONE, job.parent_rows, False
        for other in range(header.n_parents):
            if step.parents[other].node == space.nodes[job.built].parent:
                build.parent = other
                build.side = job.built - space.nodes[step.parents[other].node].left
        step.counts[place] = 0
        for side in range(2):
            index, candidate = job.sibling if side else job.built, 2 * place + side
            if index == NONE:
                step.nodes[candidate].slot = NONE
                continue
            step.nodes[candidate] = space.nodes[index]
            step.keys[candidate] = splitmix64(~space.rules[0].key, index)
            for output in range(step.values.shape[1]):
                step.values[candidate, output] = space.values[index, output]
