_base_: camvid_eighth.yml

semi_supervised:
  type: WeakToStrong
  unlabeled_dataset: {train_path: unlabeled.txt}
