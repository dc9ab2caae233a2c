import copy
import random
from dataclasses import replace
from types import ModuleType, SimpleNamespace

import drawn
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision import transforms as tv

import visionkit as vk
from visionkit import transforms as T
from visionkit.errors import DivergedError
from visionkit.models.split_frozen import cut_after_frozen
from visionkit.plugins.registry import Registry
from visionkit.training.recipes.finetune import setup
from visionkit.training.recipes.finetune.optimization import epoch_order

SMALL = vk.Trainer(model="lenet5", preset=T.squash(16) + T.Preset(grey=False), batch_size=8, epochs=2)
DATA, VAL = drawn.dataset(), drawn.dataset(seed=1, counts={"cat": 5, "dog": 5})


def linear(outputs=2):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 16 * 16, outputs))


@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
@pytest.mark.parametrize(
    ("name", "make"), [("sgd", lambda p: torch.optim.SGD(p, 0.01, 0.9)), ("adam", lambda p: torch.optim.Adam(p, 0.01))]
)
def test_the_loop_does_what_a_plain_loop_does(name, make, loss):
    ours, theirs = linear(), linear()
    settings = {"optimizer": name, "loss": loss, "learning_rate": 0.01, "schedule": "constant"}
    replace(SMALL, model=ours, batch_size=40, epochs=3, **settings).fit(DATA, VAL)
    inputs, labels = next(iter(torch.utils.data.DataLoader(DATA.with_transform(SMALL.preset), 40)))
    optimizer = make(theirs.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        if loss == "cross_entropy":
            nn.functional.cross_entropy(theirs(inputs), labels).backward()
        else:
            nn.functional.mse_loss(theirs(inputs).softmax(1), torch.eye(2)[labels]).backward()
        optimizer.step()
    assert torch.allclose(ours[1].weight, theirs[1].weight, atol=1e-3)


def test_a_seed_decides_the_model_and_leaves_global_state_alone():
    trainer, before = (
        replace(SMALL, model="convnet3", preset="squash:8+zoom"),
        (torch.get_rng_state(), random.getstate()),
    )
    first = trainer.fit(DATA)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert random.getstate() == before[1]
    assert drawn.same_weights(first, trainer.fit(DATA))
    assert not drawn.same_weights(first, replace(trainer, seed=1).fit(DATA))


@pytest.mark.parametrize(("count", "batch_size"), [(9, 8), (10, 64)])
def test_awkward_batches_train_with_batch_norm(count, batch_size):
    data = drawn.dataset(counts={"cat": 5, "dog": count - 5})
    trainer = replace(SMALL, model="small-net", preset="squash:2", batch_size=batch_size, validation=0)
    assert trainer.fit(data).history.epochs[-1].step == 2


def test_steps_callbacks_and_history_agree():
    class Notes(vk.Callback):
        def __init__(self):
            self.steps, self.epochs = [], []

        def on_step(self, step):
            self.steps.append((step.step, step.loss))

        def on_epoch(self, epoch):
            self.epochs.append(epoch)

    history = replace(SMALL, epochs=None, steps=12, callbacks=[notes := Notes()]).fit(DATA, VAL).history
    assert [epoch.step for epoch in history.epochs] == [5, 10, 12]
    assert (tuple(notes.epochs), tuple(notes.steps)) == (history.epochs, history.running_loss)


def test_early_stopping_restores_the_best_epoch_and_a_plateau_cuts_the_rate(tmp_path):
    swapped = vk.open_dataset([each.picture for each in VAL.samples], labels=["dog"] * 5 + ["cat"] * 5)
    rules = {"early_stopping": vk.EarlyStopping(patience=4), "schedule": vk.Plateau(patience=1, floor=0.0003)}
    trainer = replace(SMALL, model=linear(), epochs=30, learning_rate=0.001, out=tmp_path, keep_checkpoints=2, **rules)
    model = trainer.fit(DATA, swapped)
    assert [each.learning_rate for each in model.history.epochs] == [0.001, 0.001, 0.0005, 0.0003, 0.0003]
    kept = {path.name: vk.load(path) for path in (tmp_path / "checkpoints").iterdir()}
    assert set(kept) == {"best", "last", "epoch-4", "epoch-5"}
    assert drawn.same_weights(model, kept["best"])
    assert not drawn.same_weights(model, kept["last"])
    assert kept["epoch-4"].evaluate(VAL).accuracy > 0.8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: vk.Plateau(monitor="val_acc"), "val_accuracy"),
        (lambda: vk.Trainer(optimizer="Adam"), "'adam'"),
        (lambda: vk.Trainer(epochs=0), "from 1"),
        (lambda: vk.Trainer(epochs=1, steps=1), "not both"),
        (lambda: vk.Trainer(resume=True), "out="),
        (lambda: replace(SMALL, early_stopping=vk.EarlyStopping(), validation=0).fit(DATA), "no pictures are held"),
        (lambda: replace(SMALL, model=linear(10)).fit(DATA), "must give 2 outputs"),
        (lambda: replace(SMALL, model=linear(), preset=None).fit(DATA), "Give a preset"),
        (lambda: replace(SMALL, model="lenet-5").fit(DATA), "'lenet5'"),
        (lambda: replace(SMALL, model="resnet81").fit(DATA), "'resnet18'"),
        (lambda: replace(SMALL, balance={"cats": 5}).fit(DATA), "'cat'"),
        (lambda: replace(SMALL, device="cuda:99").fit(DATA), "not available"),
        (lambda: SMALL.fit(DATA, drawn.dataset(counts={"eel": 2})), "'eel'"),
        (lambda: SMALL.fit(drawn.dataset(counts={"eel": 2})), "only one class"),
        (lambda: vk.Trainer().fit(DATA.with_transform(tv.RandomCrop(16))), "is random"),
    ],
)
def test_a_mistake_is_explained_before_training(make, message):
    with pytest.raises(vk.VisionkitError, match=message):
        make()


def test_oversampling_touches_only_the_training_split():
    model = replace(SMALL, balance={"dog": 60}, epochs=1).fit(DATA, VAL)
    assert (model.history.epochs[0].step, model.validation.count) == (10, 10)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30), st.integers(1, 40))
def test_an_epoch_has_the_counts_asked_for_spread_evenly(labels, count):
    labels = np.array(labels)
    counts = np.where(np.bincount(labels), count, 0)
    times = np.bincount(epoch_order(labels, counts, np.random.default_rng(0)), minlength=len(labels))
    for label in set(labels):
        assert times[labels == label].sum() == count
        assert np.ptp(times[labels == label]) <= 1


def test_class_weights_even_out_a_class_that_cannot_be_told_apart():
    data = drawn.dataset(lambda label, rng: drawn.ground(rng, (8, 8)), {"common": 36, "rare": 4})

    def rare_share(balance):
        module = linear()
        module[1].weight.requires_grad_(False).zero_()
        settings = {"optimizer": "sgd", "learning_rate": 0.5, "epochs": 40, "batch_size": 40, "validation": 0}
        return (
            replace(SMALL, model=module, balance=balance, **settings).fit(data).predict(data)[0].probabilities["rare"]
        )

    assert (rare_share(None), rare_share("weights")) == pytest.approx((0.1, 0.5), abs=0.05)


def test_a_loss_that_stops_being_finite_keeps_the_last_good_epoch(tmp_path):
    calls = []

    def failing(logits, labels):
        calls.append(1)
        return nn.functional.cross_entropy(logits, labels) * (float("nan") if len(calls) > 8 else 1)

    with pytest.raises(DivergedError, match="in epoch 2") as raised:
        replace(SMALL, loss=failing, out=tmp_path).fit(DATA, VAL)
    assert drawn.same_weights(raised.value.model, vk.load(tmp_path / "checkpoints/last"))
    assert all(np.isfinite(array).all() for array in raised.value.model.weights.values())


def test_training_goes_on_from_a_saved_model_in_its_class_order(tmp_path):
    backwards = vk.ImageDataset(DATA.samples, ["dog", "cat"])
    first = replace(SMALL, epochs=8).fit(backwards)
    more = vk.Trainer(weights=first.save(tmp_path), steps=1, learning_rate=1e-6).fit(DATA)
    assert (more.classes, more.card.preset) == (["dog", "cat"], first.card.preset)
    assert np.allclose(more.weights["conv1.weight"], first.weights["conv1.weight"], atol=1e-4)


def test_own_module_predicts_without_its_class_and_trains_on_with_it(tmp_path):
    module = linear()
    trainer = replace(SMALL, model=module, optimizer=torch.optim.RMSprop(module.parameters(), 1e-3), epochs=5)
    saved = vk.load(trainer.fit(DATA).save(tmp_path))
    assert saved.evaluate(VAL).accuracy >= 0.9
    with pytest.raises(vk.VisionkitError, match="pass it as model="):
        vk.Trainer(model=saved).fit(DATA)
    assert (
        vk.Trainer(model=linear(), weights=tmp_path, steps=1, learning_rate=1e-6).fit(DATA).validation.accuracy >= 0.8
    )


def test_own_transform_and_loader_are_asked_for_again(photos, tmp_path):
    plain = tv.Compose([tv.Resize((16, 16)), tv.ToTensor()])

    def swapped(path):
        return np.asarray(vk.load_image(path))[..., ::-1]

    train, val = vk.open_dataset(photos, loader=swapped, transform=plain).split(0.2)
    augmented = train.with_transform(tv.Compose([tv.RandomVerticalFlip(), plain]))
    replace(SMALL, model=linear(), preset=None, epochs=5).fit(augmented, val).save(tmp_path)
    for given_again, missing in (({}, "transform"), ({"transform": plain}, "loader")):
        with pytest.raises(vk.VisionkitError, match=f"your own {missing}"):
            vk.load(tmp_path, **given_again)
    model = vk.load(tmp_path, transform=plain, loader=swapped)
    assert model.evaluate(photos).accuracy >= 0.9
    assert model.explain(val.samples[0].path, cells=4).heat.shape == (4, 4)


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "test_resnet", "vit_tiny_patch16_224"])
@pytest.mark.parametrize("freeze", [0.6, True])
def test_a_network_cut_after_its_frozen_layers_is_the_same_network(name, freeze):
    module, batch = (
        vk.create_model(name, num_classes=3, input_shape=(3, 32, 32), freeze=freeze).eval(),
        torch.rand(2, 3, 32, 32),
    )
    front, back = cut_after_frozen(module)
    assert not any(parameter.requires_grad for parameter in front.parameters())
    assert torch.allclose(back(front(batch)), module(batch))


@pytest.mark.parametrize("preset", ["squash:64", "squash:64+mirror+zoom:0.2"])
def test_frozen_layers_stay_as_they_were_and_teach_the_same_however_they_run(weights, monkeypatch, preset):
    trainer = replace(
        SMALL,
        model="mobilenetv3_large_100",
        weights=weights,
        preset=preset,
        freeze=True,
        optimizer="sgd",
        learning_rate=1e-4,
    )
    cached = trainer.fit(DATA)
    monkeypatch.setattr("visionkit.training.recipes.finetune.batches.free_space", lambda: 0)
    direct = trainer.fit(DATA)
    monkeypatch.setattr("visionkit.training.recipes.finetune.setup.cut_after_frozen", lambda module: None)
    whole = trainer.fit(DATA)
    start = vk.create_model("mobilenetv3_large_100", num_classes=2, weights=weights).state_dict()
    for model in (cached, direct, whole):
        changed = {name for name, array in model.weights.items() if not np.array_equal(array, start[name])}
        assert changed == {"classifier.weight", "classifier.bias"}
        assert model.history.epochs[-1].loss == pytest.approx(whole.history.epochs[-1].loss, abs=1e-3)
    assert np.allclose(cached.weights["classifier.weight"], direct.weights["classifier.weight"], atol=1e-3)


def test_a_new_last_layer_starts_unsure(weights):
    module = vk.create_model("mobilenetv3_large_100", num_classes=2, weights=weights)
    assert module.classifier.weight.abs().max() <= module.classifier.in_features**-0.5


def test_a_module_that_only_the_newer_exporter_knows_still_predicts():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(5), nn.Flatten(), nn.Linear(100, 2))
    model = replace(SMALL, model=module).fit(DATA)
    logits = copy.deepcopy(module)(SMALL.preset(VAL.samples[0].picture)[None]) / model.card.temperature
    assert model.predict(VAL)[0].probabilities["cat"] == pytest.approx(logits.softmax(1)[0, 0].item(), abs=1e-3)


def test_a_time_limit_cuts_training_short():
    assert replace(SMALL, epochs=1000, time_limit=0.01).fit(DATA).history.epochs[-1].step == 1


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="needs a GPU")
@pytest.mark.parametrize("name", ["small-net", "mobilenetv3_large_100", "vit_small_patch14_dinov2"])
def test_a_model_trained_on_a_gpu_predicts_on_a_cpu(name, hub, tmp_path, capsys):
    vk.Trainer(model=name, preset="squash:56+zoom+light", epochs=20, out=tmp_path).fit(DATA)
    assert "on cpu" not in capsys.readouterr().err
    assert vk.load(tmp_path).evaluate(VAL).accuracy >= 0.9


def test_small_net_by_name_is_the_default_from_scratch():
    data = drawn.dataset(counts={"cat": 4, "dog": 4}, size=(20, 12))
    named, default = (vk.Trainer(steps=1, **how).fit(data) for how in ({"model": "small-net"}, {"weights": None}))
    assert (named.card.input_shape, named.card.preset) == ((3, 12, 20), default.card.preset)
    assert drawn.same_weights(named, default)


class Colours(nn.Sequential):
    """Its "pretrained" first layer passes the colours on."""

    def __init__(self, classes, shape, dropout):
        super().__init__(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, classes))
        self[0].weight.data, self.dropout = torch.eye(3).view(3, 3, 1, 1), dropout

    def forward(self, batch):
        logits = super().forward(batch)
        return nn.functional.dropout(logits, 0.1, self.training) if self.dropout else logits


@pytest.mark.parametrize("dropout", [False, True])
def test_a_plugins_pretrained_network_trains_like_one_of_timm(dropout, monkeypatch):
    record = vk.Architecture(
        name="colours",
        build=lambda classes, shape: linear(),
        build_pretrained=lambda classes, shape: Colours(classes, shape, dropout),
        preset=T.squash(12) + T.imagenet(),
    )
    plugin = ModuleType("plugin")
    plugin.visionkit_architectures = vk.hookimpl(lambda: [record])
    registry = Registry([SimpleNamespace(name="plugin", value="plugin", dist=None, load=lambda: plugin)])
    monkeypatch.setattr("visionkit.models.catalogue.installed", lambda: registry)
    fronts, make = [], setup.FrozenFront
    monkeypatch.setattr(setup, "FrozenFront", lambda *arguments: fronts.append(arguments) or make(*arguments))
    model = vk.Trainer(model="colours", steps=1, learning_rate=1e-9).fit(DATA, VAL)
    assert model.validation.accuracy == 1  # Only fitting the last layer can have done that.
    assert model.card.preset == record.preset + T.Preset(grey=False, mirror=True)
    assert "of the weights of pretrained colours at 12×12" in model.card.recipe
    assert len(fronts) == (not dropout)
