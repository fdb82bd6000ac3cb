"""A user's program for these tests. Each step adds 1 to its model, after a pause.

It trains until it has taken --steps, or until the file --until exists.
"""

import argparse
import os
import time

import numpy as np

import p2pdml


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int)
    parser.add_argument("--until", default="")
    parser.add_argument("--pause", type=float, default=0.01)
    parser.add_argument("--size", type=int, default=4)
    parser.add_argument("--joins", type=int, default=1)
    options = parser.parse_args()
    model = {"w": np.zeros(options.size, np.float32)}
    # Numbers that do not compress, and differ between nodes.
    push = np.random.default_rng(p2pdml.rank()).random(options.size, np.float32)
    push[0] = 1
    for join in range(options.joins):
        is_last = join + 1 == options.joins
        steps = options.steps if is_last else 5
        with p2pdml.join(model, steps=steps) as peer:
            print(f"joined at step {peer.steps} with {model['w'][0]:g}", flush=True)
            while peer.steps != steps and not os.path.exists(options.until):
                time.sleep(options.pause)
                model["w"] += push
                peer.step()
        print(f"finished at step {peer.steps} with {model['w'][0]:g}", flush=True)


if __name__ == "__main__":
    main()
