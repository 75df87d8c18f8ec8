"""Pushes stand-in models. As a script, it kills a change to a registry at each step in turn."""

import itertools
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tfx_boost.registry.decisions import roll_back
from tfx_boost.registry.promotion import promote
from tfx_boost.registry.record import Record
from tfx_boost.registry.registry import MODEL, REPORT, Registry

MODEL_FILES = ("saved_model.pb", "variables/variables.index", "assets.extra/card.json")
FILE_EVENTS = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}


def registry_at(root):
    return Registry(f"{root}/registry", f"{root}/serving")


def push(registry, content, keep=None, **fields):
    with tempfile.TemporaryDirectory() as scratch:
        for name in (*(f"{MODEL}/{file}" for file in MODEL_FILES), REPORT):
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(content)
        with registry.changing():
            number, version = registry.next_entry()
            usual = {"status": "pushed", "version": version, "best": number, "key": content}
            registry.add(Record(number=number, reason="", **usual | fields), Path(scratch))
            if keep:
                registry.prune(keep)


def stage(registry, content, **fields):
    """Returns its entry."""
    compared_with = registry.serving.fingerprint()
    push(registry, content, status="staged", version=None, compared_with=compared_with, **fields)
    return next(registry.newest_first()).number


def served_content(registry):
    """Fails unless every version that a server would load is whole."""
    contents = [
        {(registry.serving[version] / name).read_text() for name in MODEL_FILES}
        for version in registry.serving.versions()
    ]
    assert all(len(content) == 1 for content in contents)
    return contents[-1].pop()


def die_at_step(root, action, step):
    """In a forked child, so that hundreds of deaths cost one start-up."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    steps = itertools.count(1)

    def kill(event, arguments):
        is_ours = event in FILE_EVENTS and (event != "open" or str(root) in str(arguments[0]))
        if is_ours and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill)
    try:
        ACTIONS[action](registry_at(root))
    finally:
        os._exit(0)


ACTIONS = {
    "push": lambda registry: push(registry, "new", keep=2),
    "rollback": lambda registry: roll_back(registry, 1),
    "promote": lambda registry: promote(registry, 3, keep_versions=2),
    "stage": lambda registry: stage(registry, "new"),
}

if __name__ == "__main__":
    template, action = sys.argv[1:]
    for step in itertools.count(1):
        if not die_at_step(shutil.copytree(template, f"{template}-{step}"), action, step):
            break
