import sys

from tests.support.commands import command

PROGRAM = """
import sys
from tfx_boost.runtime.imports import importing_quickly

with importing_quickly(owns_process=True):
    import tfx.orchestration.local.local_dag_runner
    from tfx_boost.components import Evaluator
print(sorted({"keras", "nltk", "kubernetes"} & sys.modules.keys()))

from tensorflow.keras.losses import Huber
import tensorflow_model_analysis as tfma
from tfx import v1 as tfx

print(Huber.__name__, tfma.EvalConfig.__name__, tfx.components.Pusher.__name__)
"""


def test_what_a_run_does_not_import_is_still_there_for_users_functions():
    ran = command(sys.executable, "-c", PROGRAM)
    assert ran.stdout == "[]\nHuber EvalConfig Pusher\n", ran.stderr[-2000:]


def test_a_users_own_process_gets_no_stand_ins():
    program = (
        "import gc, sys\n"
        "from tfx_boost.runtime.imports import importing_quickly\n"
        "with importing_quickly():\n"
        "    print(sys.modules.keys() & {'tfx.components', 'tensorflow_model_analysis'})\n"
        "    print(gc.isenabled())"
    )
    ran = command(sys.executable, "-c", program)
    assert ran.stdout == "set()\nTrue\n", ran.stderr[-2000:]
