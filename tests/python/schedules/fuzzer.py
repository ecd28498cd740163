"""Applies random primitives to random programs, and compares each result with the plain program's.

    python tests/python/schedules/fuzzer.py --count 20000 --jobs 16 [--scripts]

A case is all of its seed. The answer is the interpreter's on the unscheduled program. The scheduled one runs
in the interpreter, which reports any stray access, and compiled by `llvm` and `c` between guard pages.
"""

import argparse
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from fuzzer_programs import random_program
from fuzzer_scripts import random_script
from fuzzer_steps import BlockSteps, StageSteps

import tilewright as tw
from harness import call

BATCH = 20  # Functions to a module, as starting the C compiler takes longer than compiling one.
EMPTY_REDUCTION = "has no terms, and cannot give"  # The one refusal that a schedule leaves to run time.


class Case:
    """A program with a schedule of which at least one step was accepted."""

    def __init__(self, seed, counts, make):
        rng = random.Random(seed)
        self.name = f"case_{seed}"
        self.program = make(rng)
        steps = (StageSteps if seed % 2 and self.program.args else BlockSteps)(self.program, rng)
        tries, accepted = rng.randint(3, 16), 0
        while tries > 0 or not accepted:
            primitive, step = steps.choose()
            tries -= 1
            counts[steps.style, primitive, "tried"] += 1
            try:
                steps.take(step)
            except tw.tir.ScheduleError:
                continue
            counts[steps.style, primitive, "accepted"] += 1
            accepted += 1
        self.func = steps.result().with_attr("global_symbol", self.name)
        plain = tw.build(self.program.func, target="interp")
        self.answers = [call(plain, *arrays) for arrays in self.program.runs]

    def check(self, kernel, target):
        for arrays, answer in zip(self.program.runs, self.answers, strict=True):
            try:
                for got, wanted in zip(call(kernel, *arrays), answer, strict=True):
                    np.testing.assert_allclose(got, wanted, rtol=self.program.tolerance, atol=0)
            except (AssertionError, tw.Error) as error:
                is_script = self.program.args is None  # Only those have empty reductions.
                if is_script and isinstance(error, tw.Error) and EMPTY_REDUCTION in str(error):
                    continue
                error.add_note(f"on {target}, for the arrays {[a.shape for a in answer]}:")
                error.add_note(f"{self.program.func}\nscheduled as\n{self.func}")
                raise


def run_batch(seeds, make=random_program):
    """Returns how often each primitive was tried and accepted. Raises at the first wrong answer."""
    counts = Counter()
    cases = [Case(seed, counts, make) for seed in seeds]
    for target in ("interp", "llvm", "c"):
        module = tw.build(tw.IRModule({case.name: case.func for case in cases}), target=target)
        for case in cases:
            case.check(module[case.name], target)
    return counts


def batches(first, count):
    return [range(start, min(start + BATCH, first + count)) for start in range(first, first + count, BATCH)]


def shares(counts):
    """For each style and primitive, how many tries were accepted, and how many there were."""
    keys = sorted({key[:2] for key in counts})
    return {key: (counts[*key, "accepted"], counts[*key, "tried"]) for key in keys}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--scripts", action="store_true", help="irregular scripts, not tensor expressions")
    options = parser.parse_args()
    make = random_script if options.scripts else random_program
    counts, failures = Counter(), 0
    with ProcessPoolExecutor(options.jobs) as pool:
        work = {seeds: pool.submit(run_batch, seeds, make) for seeds in batches(options.first, options.count)}
        for seeds, future in work.items():
            if error := future.exception():
                failures += 1
                print(f"FAILED {seeds}: {error!r}", *getattr(error, "__notes__", []), sep="\n", flush=True)
            else:
                counts += future.result()
    for (style, primitive), (accepted, tried) in shares(counts).items():
        print(f"{style:6} {primitive:23} {accepted:6} of {tried:6}  {accepted / tried:4.0%}")
    print(f"{options.count} schedules; {failures} batches of {BATCH} failed")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
