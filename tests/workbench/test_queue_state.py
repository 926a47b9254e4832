import subprocess
from pathlib import Path

import playwright

# Playwright brings its own Node, so these run on a machine that has none.
NODE = Path(playwright.__file__).parent / "driver/node"


def test_the_state_module_passes_its_unit_tests():
    run = subprocess.run(
        [NODE, "--test", Path(__file__).with_name("queue_state.test.mjs")], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
