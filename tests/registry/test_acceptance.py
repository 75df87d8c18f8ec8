import json

import pytest

from tests.registry.pushing import push, registry_at
from tfx_boost.errors import ModelError
from tfx_boost.registry.decisions import accept, roll_back
from tfx_boost.registry.failures import MOST_ERRORS_IN_A_ROW, record_error

FINDING = ("age", "unit_change")


@pytest.fixture
def registry(tmp_path):
    push(registry_at(tmp_path), "first")
    return registry_at(tmp_path)


def refuse(registry, status="not_blessed", **fields):
    push(registry, "refused", status=status, version=None, **fields)


def waived(registry):
    state = registry.state()
    return state.accepted_findings, state.waived_gates


def test_each_acceptance_waives_what_stopped_one_run_until_the_next_push(registry):
    refuse(registry, "invalid_data", findings=[FINDING])
    accept(registry)
    assert waived(registry) == ([FINDING], set())
    refuse(registry, gates=["worse_than_serving"])
    refuse(registry, gates=["interface"])
    assert accept(registry).number == accept(registry).number
    assert waived(registry) == ([FINDING], {"interface"})
    push(registry, "second")
    assert waived(registry) == ([], set())


def test_a_push_an_error_and_a_fixed_gate_leave_nothing_to_accept(registry):
    for event in (lambda _: None, lambda it: record_error(it, "Full disk."), refuse):
        event(registry)
        with pytest.raises(ModelError, match="nothing to accept"):
            accept(registry)


def test_an_error_does_not_hide_the_refusal_before_it(registry):
    refuse(registry, gates=["interface"])
    record_error(registry, "Full disk.")
    assert accept(registry).gates == ["interface"]


def test_lifting_a_hold_waives_nothing_else(registry):
    push(registry, "second")
    roll_back(registry, 1)
    refuse(registry, "invalid_data", findings=[FINDING])
    accept(registry)
    assert (registry.state().is_held, *waived(registry)) == (False, [], set())


@pytest.mark.parametrize("findings", [[], [FINDING]])
def test_an_acceptance_of_an_earlier_release_still_counts(registry, findings):
    stored = {"format_version": 1, "number": 2, "status": "accepted", "reason": ""}
    registry.folder(2).mkdir()
    stored |= {"findings": findings, "waives_comparison": True}
    (registry.folder(2) / "record.json").write_text(json.dumps(stored))
    accepted, gates = waived(registry)
    assert (accepted, "worse_than_serving" in gates) == (findings, not findings)


def test_errors_under_a_schedule_do_not_grow_the_registry(registry):
    for night in range(30):
        record_error(registry, f"Night {night}.")
    for _ in range(3):
        record_error(registry, "Full disk.")
    *errors, _ = registry.newest_first()
    assert len(errors) == len(list(registry.folder(1).parent.iterdir())) - 1 == MOST_ERRORS_IN_A_ROW
    assert (errors[0].count, errors[-1].reason) == (3, "Night 0.")
