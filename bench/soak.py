"""Soak each learner for 100 million steps, and the ARM code for a million.

The day-ahead models, whose steps take ten times as long, get a tenth of each.
"""

import argparse
import sys

from bench.studies import print_table
from trials.soak import ABUSES, LEARNERS, identical_arm_steps, soak, trained

FORMS = ("viper", "native", "c")
DAY_AHEAD_SHARE = 10


def steps_of_each_input(learner: str, steps: int) -> int:
    return steps // len(ABUSES) // (DAY_AHEAD_SHARE if trained(learner).horizon > 1 else 1)


def recovers(learner: str, steps: int) -> bool:
    outcomes = {abuse: soak(trained(learner), abuse, steps) for abuse in ABUSES}
    header = ["Input", "Bounds", "Error", "Interval score", "New day", "Learning", "Verdict"]
    table = [
        [
            abuse,
            outcome.broken_word or "held",
            *(f"{ratio:.3f}" for ratio in outcome[1:]),
            "passed" if outcome.passed else "FAILED",
        ]
        for abuse, outcome in outcomes.items()
    ]
    print_table(f"{learner}, to a fresh model: {steps:,} steps of each input", header, table)
    return all(outcome.passed for outcome in outcomes.values())


def arm_code_agrees(learner: str, steps: int) -> bool:
    counts = {form: identical_arm_steps(trained(learner), form, steps) for form in FORMS}
    table = [[form, f"{count:,} of {steps:,}"] for form, count in counts.items()]
    print_table(f"{learner}: ARM code against the simulator", ["Form", "Identical steps"], table)
    return all(count == steps for count in counts.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000_000, help="for each learner")
    parser.add_argument("--arm-steps", type=int, default=1_000_000, help="for each form")
    parser.add_argument("--learners", nargs="*", choices=list(LEARNERS), default=list(LEARNERS))
    arguments = parser.parse_args()
    passed = True
    for learner in arguments.learners:
        passed &= recovers(learner, steps_of_each_input(learner, arguments.steps))
        arm_steps = steps_of_each_input(learner, arguments.arm_steps) * len(ABUSES)
        if arm_steps and "preset" not in LEARNERS[learner]:
            passed &= arm_code_agrees(learner, arm_steps)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
