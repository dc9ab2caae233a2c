"""Cat or dog, in grey:  python grey_pets.py PetImages [EPOCHS]

The folder holds a folder for each class. Unreadable files are listed and left out.
"""

import sys

import visionkit as vk
from visionkit import transforms as T

data = vk.open_dataset(sys.argv[1])
train, val = data.split(0.1, seed=0)
print(train.class_counts)

model = vk.Trainer(
    model="vgg-mini",
    preset=T.squash(64) + T.grey() + T.unit(),
    loss="squared_error",
    optimizer="adam",
    plain=True,
    learning_rate=0.001,
    schedule="constant",
    batch_size=100,
    epochs=int(sys.argv[2]) if len(sys.argv) > 2 else 3,
).fit(train, val)

vk.plots.predictions(val, model.predict(val)).savefig("predictions.png")
print(f"Validation accuracy: {model.evaluate(val).accuracy:.1%}")
