"""Soak each learner for 100 million steps, and its ARM code for a million."""

import argparse
import sys

from bench.studies import print_table
from trials.soak import ABUSES, LEARNERS, identical_arm_steps, soak, trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000_000, help="for each learner")
    parser.add_argument("--arm-steps", type=int, default=1_000_000, help="for each form")
    parser.add_argument("--learners", nargs="*", choices=list(LEARNERS), default=list(LEARNERS))
    arguments = parser.parse_args()
    passed, steps = True, arguments.steps // len(ABUSES)
    for learner in arguments.learners:
        outcomes = {abuse: soak(trained(learner), abuse, steps) for abuse in ABUSES}
        passed &= all(outcome.passed for outcome in outcomes.values())
        header = ["Input", "Bounds", "Error to fresh", "Learning to fresh", "Verdict"]
        table = [
            [
                abuse,
                outcome.broken_word or "held",
                f"{outcome.error_ratio:.3f}",
                f"{outcome.learning_ratio:.2f}",
                "passed" if outcome.passed else "FAILED",
            ]
            for abuse, outcome in outcomes.items()
        ]
        print_table(f"{learner}: {steps:,} steps of each input", header, table)
    if wanted := arguments.arm_steps // len(ABUSES) * len(ABUSES):
        forms = ("viper", "native", "c")
        counts = {form: identical_arm_steps(trained("default"), form, wanted) for form in forms}
        passed &= all(count == wanted for count in counts.values())
        table = [[form, f"{count:,} of {wanted:,}"] for form, count in counts.items()]
        print_table("ARM code against the simulator", ["Form", "Identical steps"], table)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
