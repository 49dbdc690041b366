"""The baseline of every ratio: LALSimulation, timed in the same run."""

import statistics
import threading
import time

import lalsimulation
import numpy as np

from eosdask.units import MEV_FM3_IN_PASCAL

SLY = lalsimulation.SimNeutronStarEOSByName("SLY")
PRESSURES = np.geomspace(10, 1400, 50) * MEV_FM3_IN_PASCAL


def best_time(function, repeats=5):
    """Return the shortest of several wall times, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def lal_seconds():
    """Return the CPU time that 50 stars of the SLy table take just now, at tolerance 1e-3."""
    start = time.thread_time()
    for pressure in PRESSURES:
        lalsimulation.SimNeutronStarTOVODEIntegrateWithTolerance(pressure, SLY, 1e-3)
    return time.thread_time() - start


def lal_seconds_per_eos():
    """Return the shortest of several such times."""
    return min(lal_seconds() for _ in range(20))


def beside_lal(command):
    """Return the result of a call that waits for another process, and LAL's mean time during it.

    A shared machine's speed drifts within seconds, so a baseline from before or after would mislead.
    Sampling takes about 1% of two cores from the command.
    """
    times, done = [lal_seconds()], threading.Event()

    def sample():
        while not done.wait(0.8):
            times.append(min(lal_seconds(), lal_seconds()))  # the first finds the CPU's caches cold

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        return command(), statistics.harmonic_mean(times)
    finally:
        done.set()
        thread.join()
