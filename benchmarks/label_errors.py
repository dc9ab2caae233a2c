"""How many flipped labels and planted outliers `check` finds.

    python benchmarks/label_errors.py DATA [--label-column NAME] [--seeds 5] [--outliers OTHER_DATA]

Each seed gives 5% of DATA's labels another class at random. With tags, it adds, drops or swaps one tag on 5%
of the pictures, each as often. With OTHER_DATA, each seed also makes a set with the right labels, and with 2% more
pictures that are taken from there.
"""

import argparse
import random
import statistics
from dataclasses import replace

import visionkit as vk

FLIPPED, PLANTED = 0.05, 0.02


def mistaken(sample: vk.Sample, classes: list[str], rng: random.Random) -> vk.Sample:
    absent = [name for name in classes if name not in sample.labels]
    if sample.tags is None:
        return replace(sample, label=rng.choice(absent))
    added, dropped = (set(rng.sample(names, min(1, len(names)))) for names in (absent, sample.tags))
    changed = rng.choice([added, dropped, added | dropped]) or added | dropped
    return replace(sample, tags=tuple(changed.symmetric_difference(sample.tags)))


def flip_labels(data: vk.ImageDataset, rng: random.Random) -> dict[str, float]:
    samples, truth = list(data.samples), {}
    for index in rng.sample(range(len(samples)), round(FLIPPED * len(samples))):
        sample = samples[index]
        truth[sample.name] = sample.labels
        samples[index] = mistaken(sample, data.classes, rng)
    audit = vk.check(vk.ImageDataset(samples))
    raised = [doubt for doubt in audit.suspects if doubt.sample.name in truth]
    return {
        "flipped labels among as many top-ranked": statistics.mean(
            doubt.sample.name in truth for doubt in audit.ranking[: len(truth)]
        ),
        "flipped labels that are suspects": len(raised) / len(truth),
        "suspects that were flipped": len(raised) / max(1, len(audit.suspects)),
        "of those, with the original labels suggested": sum(
            doubt.suggested_labels == truth[doubt.sample.name] for doubt in raised
        )
        / max(1, len(raised)),
    }


def plant_outliers(data: vk.ImageDataset, other: vk.ImageDataset, rng: random.Random) -> dict[str, float]:
    chosen = rng.sample(other.samples, round(PLANTED * len(data)))
    outliers = {replace(sample, label=rng.choice(data.classes)) for sample in chosen}
    audit = vk.check(vk.ImageDataset([*data.samples, *sorted(outliers, key=lambda sample: sample.name)]))
    return {"outliers that fit no class": len(outliers.intersection(audit.misfits)) / len(outliers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--label-column")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--outliers")
    arguments = parser.parse_args()
    data = vk.open_dataset(arguments.data, label_column=arguments.label_column, decisions=False)
    audit = vk.check(data)
    if not audit.ranking:
        raise SystemExit("\n".join(audit.skipped))
    print(f"As it is: {audit.count} pictures, {len(audit.suspects)} suspects, {len(audit.misfits)} misfits")
    runs = [flip_labels(data, random.Random(seed)) for seed in range(arguments.seeds)]
    if arguments.outliers:
        other = vk.open_dataset(arguments.outliers)
        for seed, run in enumerate(runs):
            run |= plant_outliers(data, other, random.Random(seed))
    for measure in runs[0]:
        shares = [run[measure] for run in runs]
        print(f"{statistics.mean(shares):6.1%} ({min(shares):.1%} to {max(shares):.1%})  {measure}")


if __name__ == "__main__":
    main()
