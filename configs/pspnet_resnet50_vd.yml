# The reference job: PaddleSeg's PSPNet recipe, on the 11 classes of CamVid.
# For your own data, copy it and change the two data sets.
batch_size: 2
iters: 40000

model:
  type: PSPNet
  backbone:
    type: ResNet50_vd
    output_stride: 8
    # For ImageNet weights: hf://timm/resnet50d.ra2_in1k, or PaddleSeg's
    # https://bj.bcebos.com/paddleseg/dygraph/resnet50_vd_ssld_v2.tar.gz
    pretrained: null
  enable_auxiliary_loss: true
  align_corners: false

loss:
  types:
    - type: CrossEntropyLoss
  coef: [1, 0.4]  # The main output, then the auxiliary one.

optimizer: {type: sgd, momentum: 0.9, weight_decay: 4.0e-5}
lr_scheduler: {type: PolynomialDecay, learning_rate: 0.01, end_lr: 1.0e-5, power: 0.9}

train_dataset:
  type: Dataset
  dataset_root: datasets/camvid
  train_path: train.txt
  num_classes: 11
  transforms:
    - {type: ResizeStepScaling, min_scale_factor: 0.5, max_scale_factor: 2.0, scale_step_size: 0.25}
    - {type: RandomPaddingCrop, crop_size: [512, 512]}  # Sizes are [width, height].
    - {type: RandomHorizontalFlip}
    - {type: RandomDistort, brightness_range: 0.4, contrast_range: 0.4, saturation_range: 0.4}
    - {type: Normalize}

val_dataset:
  type: Dataset
  dataset_root: datasets/camvid
  val_path: eval.txt
  num_classes: 11
  transforms:
    - {type: Normalize}
