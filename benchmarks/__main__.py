"""Time xplain beside its peers and check that they agree: `python -m benchmarks [JOB ...]`."""

import os
import pkgutil
import sys
import warnings
from importlib import import_module

from benchmarks import jobs
from xplain_cli.parallel.thread_limits import SINGLE_THREAD_ENVIRONMENT


def main(names):
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    warnings.simplefilter("ignore")
    job_names = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    if not set(names) <= set(job_names):
        sys.exit(f"{__doc__}\nJobs: {', '.join(job_names)}")
    print("| Job | xplain | Peer | Ratio | Target | Agreement |\n|---|---|---|---|---|---|")
    all_agree = True
    for name in names or job_names:
        for comparison in import_module(f"benchmarks.jobs.{name}").compare_with_peers():
            ratio = comparison.peer_seconds / comparison.xplain_seconds
            target = "" if comparison.target is None else f"{comparison.target:.3g}×"
            target += " MISSED" if ratio < (comparison.target or 0) else ""
            print(
                f"| {comparison.job} | {comparison.xplain_seconds:.3g} s "
                f"| {comparison.peer} {comparison.peer_seconds:.3g} s "
                f"| **{ratio:.1f}×** | {target} "
                f"| {'' if comparison.agrees else 'DISAGREES: '}{comparison.agreement} |",
                flush=True,
            )
            all_agree &= comparison.agrees
    sys.exit(0 if all_agree else "Some answers disagree.")


main(sys.argv[1:])
