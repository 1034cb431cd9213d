# The reference job cut down to minutes on two CPU cores: a small backbone, small crops and few steps.
_base_: pspnet_resnet50_vd.yml
batch_size: 4
iters: 600

model:
  backbone: {type: ResNet18_vd, output_stride: 16}
  pp_out_channels: 128

lr_scheduler: {learning_rate: 0.02}

train_dataset:
  transforms:
    - {type: ResizeStepScaling, min_scale_factor: 0.5, max_scale_factor: 1.25, scale_step_size: 0.25}
    - {type: RandomPaddingCrop, crop_size: [256, 192]}
    - {type: RandomHorizontalFlip}
    - {type: RandomDistort, brightness_range: 0.4, contrast_range: 0.4, saturation_range: 0.4, hue_prob: 0}
    - {type: Normalize}
