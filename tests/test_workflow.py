import asyncio
import subprocess
from pathlib import Path

import rattler

from bpfspill.llvm.toolchains.conda_forge import channel

WORKFLOW = Path(__file__).parent.parent / ".github" / "workflows" / "nightly.yml"


def test_the_nightly_workflow_passes_actionlint(tmp_path):
    async def fetch():
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve([channel()], ["actionlint"], virtual_packages=machine)
        await rattler.install(records, tmp_path, show_progress=False)

    asyncio.run(fetch())
    subprocess.run([tmp_path / "bin" / "actionlint", WORKFLOW], check=True)
