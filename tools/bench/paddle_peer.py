"""Times PaddleSeg on a config: paddle_peer.py CONFIG DATA train|infer|load"""

import zlib  # noqa: F401  Paddle bundles a zlib that crashes later imports unless the system's is loaded first.

# isort: split
import itertools
import sys

import cv2
import paddle
import timing
from paddleseg.core.train import loss_computation
from paddleseg.cvlibs import Config, SegBuilder


def main(path: str, data: str, work: str) -> None:
    config = Config(path)
    config.dic["model"].get("backbone", {})["pretrained"] = None
    config.dic["train_dataset"].update(mode="train", dataset_root=data, train_path=f"{data}/train.txt")
    job = SegBuilder(config)
    dataset = job.train_dataset
    if work == "load":
        cv2.setNumThreads(0)
        indices = itertools.cycle(range(len(dataset)))
        timing.serve(lambda: [dataset[next(indices)] for _ in range(config.batch_size)])
        return

    model, losses, optimizer = job.model, job.loss, job.optimizer
    batches = iter(paddle.io.DataLoader(dataset, batch_size=config.batch_size, shuffle=True, drop_last=True))
    image = paddle.to_tensor(dataset[0]["img"][None])

    def train() -> None:
        batch = next(batches)
        paddle.add_n(loss_computation(model(batch["img"]), batch["label"].astype("int64"), None, losses)).backward()
        optimizer.step()
        model.clear_gradients()

    def infer() -> None:
        with paddle.no_grad():
            model(image)[0].argmax(1)

    if work == "infer":
        model.eval()
    timing.serve(train if work == "train" else infer)


if __name__ == "__main__":
    main(*sys.argv[1:])
