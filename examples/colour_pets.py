"""Cat or dog, with checkpoints:  python colour_pets.py DATA [STEPS]

DATA holds files such as cat.12.jpg and dog.7.jpg, in class folders or not.
"""

import sys
from dataclasses import replace

import visionkit as vk
from visionkit import transforms as T

train, val = vk.open_dataset(sys.argv[1]).split(0.2, seed=0)
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 8000

trainer = vk.Trainer(
    model="convnet3",
    preset=T.squash(64) + T.unit(),
    optimizer="adam",
    plain=True,
    learning_rate=0.0001,
    schedule="constant",
    batch_size=32,
    steps=steps - steps // 8,
    out="pets-run",
    overwrite=True,
)
trainer.fit(train, val)

restored = vk.load("pets-run/checkpoints/last")
print(restored.predict(val.samples[0].path)[0])
model = replace(trainer, model=restored, steps=steps // 8, out="pets-run-longer").fit(train, val)
print(f"Validation accuracy: {model.evaluate(val).accuracy:.1%}")
