"""Tag leaves with their diseases, of which a leaf can have several, or none.

Each table has a column of pictures and a column `tags`, with cells such as `miner;rust`. A healthy leaf's is empty.
"""

import argparse

import visionkit as vk

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("train", help="the table to train on")
parser.add_argument("test", help="the table to score")
parser.add_argument("--out", default="leaf-model", help="the folder for the model and its report")
parser.add_argument("--quality", choices=["fast", "balanced", "best"], default="balanced")
arguments = parser.parse_args()

train, test = (vk.open_dataset(table, label_column="tags") for table in (arguments.train, arguments.test))
model = vk.Trainer(quality=arguments.quality, out=arguments.out).fit(train)

print(model.evaluate(test))
few = test.subset(range(min(5, len(test))))
for sample, answer in zip(few.samples, model.predict(few), strict=True):
    print(f"{sample.name} has {sample.caption}; the model says {', '.join(answer.labels) or 'no tag'}")
