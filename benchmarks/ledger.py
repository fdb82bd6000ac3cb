"""The byte ledger beside the kernel's counters, in private network namespaces. Needs root."""

from benchmarks.rounds import Case, time_rounds
from benchmarks.tables import print_row, start_table
from tests.namespaces import Lan


def count_bytes(parameters: int, rounds: int) -> tuple[int, int]:
    """What three hosts send in a whole run: by the ledger, and by the kernel with all headers."""
    with Lan(3) as lan:
        counted = time_rounds("p2pdml", Case(3, parameters, rounds, lan)).bytes_sent
        return counted, sum(map(lan.bytes_sent, range(3)))


def main() -> None:
    start_table("Model", "Ledger", "Kernel", "Overhead", "Overhead per model sent")
    for parameters, rounds in ((50, 2000), (1000, 2000), (100_000, 100), (1_199_882, 20)):
        counted, sent = count_bytes(parameters, rounds)
        overhead = f"{sent / counted - 1:.1%}", f"{(sent - counted) / (4 * rounds):,.0f} B"
        print_row(f"{4 * parameters:,} B", f"{counted:,}", f"{sent:,}", *overhead)


if __name__ == "__main__":
    main()
