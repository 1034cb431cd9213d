# All of CamVid's labels and an ImageNet backbone: a usable model in a quarter of an hour on two CPU cores.
_base_: camvid_eighth.yml
iters: 2000

train_dataset: {train_path: train.txt}
