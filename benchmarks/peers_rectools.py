"""The peers' half of `benchmarks.peers`. It runs beside RecTools, and imports nothing of Lacuna."""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from implicit.als import AlternatingLeastSquares
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import EASEModel, ImplicitALSWrapperModel, SASRecModel

warnings.simplefilter("ignore")
home = Path(sys.argv[1])
job = json.loads((home / "job.json").read_text())
clock = getattr(time, job["clock"])
events = pd.read_csv(home / "events.csv")
dataset = Dataset.construct(events.assign(datetime=pd.to_datetime(events["datetime"], unit="s")))


class Budget(Callback):
    def on_train_start(self, trainer, module):
        self.deadline = clock() + job["seconds"]

    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop |= clock() > self.deadline


def timed_trainer():
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    return Trainer(max_epochs=10_000, callbacks=[Budget()], accelerator="cpu", **quiet)


def run(name, model):
    began = clock()
    model.fit(dataset)
    seconds = clock() - began
    found = model.recommend(job["users"], dataset, 10, filter_viewed=True, on_unsupported_targets="ignore")
    lists = found.groupby("user_id")["item_id"].agg(list)
    if isinstance(model, SASRecModel):
        name += f", {model.fit_trainer.current_epoch} epochs"
    return {
        "name": name,
        "seconds": seconds,
        "lists": [list(map(int, lists.get(u, []))) for u in job["users"]],
    }


def als(alpha):
    model = AlternatingLeastSquares(64, 10, alpha, num_threads=job["threads"], random_state=0)
    return ImplicitALSWrapperModel(model)


# Kang and McAuley's shape, with RecTools' full softmax. Short sessions, small batches and a high rate suit a
# short budget: in 40 s on MovieLens 100K they reach nDCG@10 0.086, and the library's defaults 0.045.
longest = int(min(50, events.groupby("user_id").size().quantile(0.95)))
sasrec = SASRecModel(
    n_factors=64, n_heads=1, batch_size=32, lr=0.004, session_max_len=longest, get_trainer_func=timed_trainer
)
runs = {
    "als": [run(f"implicit ALS, α = {alpha}", als(alpha)) for alpha in (2, 10, 50)],
    "ease": [run(f"EASE, λ = {ridge}", EASEModel(ridge)) for ridge in (50, 200, 800)],
    "sasrec": [run("SASRec", sasrec)],
}
(home / "lists.json").write_text(json.dumps(runs))
