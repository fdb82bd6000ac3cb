"""One exact averaging round on loopback beside Flower and gloo; start-up; and memory."""

import statistics

from benchmarks.rounds import Case, Timing, time_rounds
from benchmarks.tables import duration, print_row, start_table

# Each with the speed-up over Flower that we aim for.
CASES = (
    (Case(8, 50, 400), 4),
    (Case(8, 100_000, 150), 2),
    (Case(8, 1_199_882, 25), 2),
    (Case(4, 25_000_000, 5), 2),
)
SYSTEMS = ("p2pdml", "Flower", "Flower, scheduled", "gRPC alone", "gloo")
REPEATS = 5


def side_by_side(case: Case) -> dict[str, list[Timing]]:
    """Systems take turns, so that a slow spell of the machine hits them alike."""
    timings: dict[str, list[Timing]] = {system: [] for system in SYSTEMS}
    for system in SYSTEMS * REPEATS:
        timings[system].append(time_rounds(system, case))
    return timings


def main() -> None:
    start_table("Nodes x float32", *SYSTEMS, "Against Flower", "Target")
    for case, target in CASES:
        timings = side_by_side(case)
        rounds_s = [statistics.median(t.round_s for t in runs) for runs in timings.values()]
        name, ratio = f"{case.nodes} x {case.parameters:,}", rounds_s[1] / rounds_s[0]
        print_row(name, *map(duration, rounds_s), f"{ratio:.1f}x", f"{target}x")
        if case.parameters == 50:
            starts_s = [
                statistics.median(t.first_round_s for t in runs) for runs in timings.values()
            ]
            ratio = starts_s[1] / starts_s[0]
            print_row(
                "8 nodes, launch to first sync", *map(duration, starts_s), f"{ratio:.1f}x", "2x"
            )

    start_table("Default heap settings", "Round", "A node's peak memory", "100 MB + 6 models")
    for case in (
        Case(4, 25_000_000, 3, keeps_heap=False),
        Case(3, 150_000_000, 1, keeps_heap=False),
    ):
        timing, bound_mb = time_rounds("p2pdml", case), 100 + 24 * case.parameters / 1e6
        name = f"{case.nodes} x {case.parameters:,}"
        print_row(
            name, duration(timing.round_s), f"{timing.node_peak_mb:,.0f} MB", f"{bound_mb:,.0f} MB"
        )


if __name__ == "__main__":
    main()
