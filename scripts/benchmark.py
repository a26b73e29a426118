"""Time pyg_course beside its peers, on this machine. Each part prints a Markdown table."""

import argparse
import sys

from benchmarks import accelerated, layers, runs

from pyg_course.kernels.cpu import dense

PARTS = {
    "layers": layers.compare,
    "accelerate": accelerated.compare,
    "cora": runs.cora,
    "sampling": runs.sampling,
    "links": runs.links,
    "scaling": runs.scaling,
    "reading": runs.reading,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("part", nargs="?", default="layers", choices=PARTS)
    parser.add_argument("--graphs", nargs="+", default=["reference"], choices=layers.GRAPHS)
    parser.add_argument("--widths", nargs="+", type=int, default=[128])
    parser.add_argument("--convs", nargs="+", default=layers.CONVS, choices=layers.CONVS)
    parser.add_argument("--models", nargs="+", default=list(accelerated.MODELS), choices=accelerated.MODELS)
    parser.add_argument("--peers", nargs="*", default=layers.PEERS, choices=layers.PEERS)
    parser.add_argument(
        "--memory", action="store_true", help="also measure peak memory, in a pass of its own"
    )
    parser.add_argument(
        "--torch-linear", action="store_true", help="leave out our matrix product for AMD processors"
    )
    parser.add_argument("--device", default="auto")
    parser.add_argument("--data-root", help="for Cora and tolokers; by default PYG_COURSE_DATA")
    parser.add_argument("--dgl-python", help="an interpreter that has DGL")
    parser.add_argument(
        "--pyg-lib-python", default=sys.executable, help="an interpreter that has PyG with pyg-lib"
    )
    options = parser.parse_args()
    if options.torch_linear:
        dense.outruns_blas = lambda: False  # type: ignore[assignment]
    PARTS[options.part](options)


if __name__ == "__main__":
    main()
