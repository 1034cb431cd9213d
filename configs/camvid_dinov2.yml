# An accurate recipe for CamVid: DINOv2-small under a DPT head.
_base_: pspnet_resnet50_vd.yml
batch_size: 4
iters: 2100

model:
  _inherited_: false
  type: DINOv2
  backbone:
    type: DINOv2_small
    pretrained: "hf://facebook/dinov2-small"
    patch_pixels: 10  # It sees the images at 1.4 times their size, for the poles' sake.

loss:
  types: [{type: CrossEntropyLoss, weight: auto}]
  coef: [1]

# The encoder already knows much, and forgets it at a higher rate.
optimizer: {_inherited_: false, type: AdamW, weight_decay: 0.01, backbone_lr_mult: 0.02}
lr_scheduler: {learning_rate: 0.0005, end_lr: 0, warmup_iters: 50}

train_dataset:
  transforms:
    - {type: ResizeStepScaling, min_scale_factor: 0.75, max_scale_factor: 1.25}
    - {type: RandomPaddingCrop, crop_size: 160}  # 16 x 16 patches.
    - {type: RandomHorizontalFlip}
    - {type: RandomDistort, brightness_range: 0.3, contrast_range: 0.3, saturation_range: 0.3, hue_prob: 0}
    - {type: Normalize}

test_config: {is_slide: true, crop_size: 370}
