"""Compare ML-II with NUTS on an imitation of the paper's spike."""

from argparse import ArgumentParser

import pm_multihyp as mh


def main() -> None:
    """Print the comparison and save its figure."""
    parser = ArgumentParser(prog="python -m pm_multihyp", description=__doc__)
    parser.add_argument("figure", nargs="?", default="comparison.png", help="where to save it")
    parser.add_argument("--seed", type=int, default=0, help="for the noise and the sampler")
    arguments = parser.parse_args()

    spike = mh.datasets.load("spike", random_seed=arguments.seed)
    ml2 = mh.fit(spike.x, spike.y, method="evidence")
    full = mh.fit(spike.x, spike.y, random_seed=arguments.seed)
    comparison = mh.compare({"ML-II": ml2, "NUTS": full}, truth=spike.truth)
    print(comparison)
    comparison.plot().savefig(arguments.figure, dpi=120)
    print(f"\nSaved the figure as {arguments.figure}")


if __name__ == "__main__":
    main()
