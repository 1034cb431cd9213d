# A small PSPNet on the scenes that `dyseg demo` draws. tools/quickstart.sh runs it.
_base_: camvid_small.yml
iters: 800

loss:
  types:
    - {type: CrossEntropyLoss, weight: [1, 1, 1, 1, 1, 4]}  # Signs are rare.

train_dataset:
  dataset_root: datasets/demo
  num_classes: 6
  transforms:
    - {type: ResizeStepScaling, min_scale_factor: 0.75, max_scale_factor: 1.25, scale_step_size: 0.25}
    - {type: RandomPaddingCrop, crop_size: [160, 128]}
    - {type: RandomHorizontalFlip}
    - {type: RandomDistort, brightness_range: 0.2, contrast_range: 0.2, saturation_range: 0.2, hue_prob: 0}
    - {type: Normalize}

val_dataset:
  dataset_root: datasets/demo
  val_path: val.txt
  num_classes: 6
