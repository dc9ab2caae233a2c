"""How many flipped labels and planted strangers `check` finds.

    python benchmarks/label_errors.py DATA [--seeds 5] [--strangers OTHER_DATA]

Each seed gives 5% of DATA's labels another class at random. With OTHER_DATA, each seed also makes a set with
the right labels, and with 2% more pictures that are taken from there.
"""

import argparse
import random
import statistics
from dataclasses import replace

import visionkit as vk

FLIPPED, PLANTED = 0.05, 0.02


def flip_labels(data: vk.ImageDataset, rng: random.Random) -> dict[str, float]:
    samples, truth = list(data.samples), {}
    for index in rng.sample(range(len(samples)), round(FLIPPED * len(samples))):
        sample = samples[index]
        truth[sample.name] = sample.label
        samples[index] = replace(sample, label=rng.choice([c for c in data.classes if c != sample.label]))
    audit = vk.check(vk.ImageDataset(samples))
    raised = [doubt for doubt in audit.suspects if doubt.sample.name in truth]
    return {
        "flipped labels among as many top-ranked": statistics.mean(
            doubt.sample.name in truth for doubt in audit.ranking[: len(truth)]
        ),
        "flipped labels that are suspects": len(raised) / len(truth),
        "suspects that were flipped": len(raised) / max(1, len(audit.suspects)),
        "of those, with the original class suggested": sum(
            doubt.suggested == truth[doubt.sample.name] for doubt in raised
        )
        / max(1, len(raised)),
    }


def plant_strangers(data: vk.ImageDataset, other: vk.ImageDataset, rng: random.Random) -> dict[str, float]:
    chosen = rng.sample(other.samples, round(PLANTED * len(data)))
    strangers = {replace(sample, label=rng.choice(data.classes)) for sample in chosen}
    audit = vk.check(vk.ImageDataset([*data.samples, *sorted(strangers, key=lambda sample: sample.name)]))
    return {"strangers that fit no class": len(strangers.intersection(audit.misfits)) / len(strangers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--strangers")
    arguments = parser.parse_args()
    data = vk.open_dataset(arguments.data, decisions=False)
    audit = vk.check(data)
    if not audit.ranking:
        raise SystemExit("\n".join(audit.skipped))
    print(f"As it is: {audit.count} pictures, {len(audit.suspects)} suspects, {len(audit.misfits)} misfits")
    runs = [flip_labels(data, random.Random(seed)) for seed in range(arguments.seeds)]
    if arguments.strangers:
        other = vk.open_dataset(arguments.strangers)
        for seed, run in enumerate(runs):
            run |= plant_strangers(data, other, random.Random(seed))
    for measure in runs[0]:
        shares = [run[measure] for run in runs]
        print(f"{statistics.mean(shares):6.1%} ({min(shares):.1%} to {max(shares):.1%})  {measure}")


if __name__ == "__main__":
    main()
