# Three steps of UniMatch V2 on the thin DINOv2 of the fixtures. The label is a drawn pattern.
# pytorch.json has what transformers and PyTorch make of the same views: see ../check_transformers.py.
batch_size: 2
iters: 3
model:
  type: DINOv2
  backbone: {type: DINOv2_small, head_channels: 4, blocks: 4}
  pretrained: ../../fixtures/format_1_dinov2/model.safetensors
loss: {types: [{type: CrossEntropyLoss}], coef: [1]}
optimizer: {type: AdamW, backbone_lr_mult: 0.025}
lr_scheduler: {type: PolynomialDecay, learning_rate: 0.002, end_lr: 0.002}
train_dataset:
  type: Dataset
  dataset_root: ../unimatch_v2
  train_path: train.txt
  num_classes: 6
  transforms:
    - {type: RandomPaddingCrop, crop_size: [56, 56]}
    - {type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
semi_supervised:
  {type: WeakToStrong, unlabeled_dataset: {train_path: train.txt}, teacher_decay: 0.996, strong_views: 2,
   channel_dropout: true, lambda_seg: 0.5, lambda_semi: 0.5, cutmix_prob: 1, threshold: 0.55,
   strong_transforms: [{type: RandomDistort}, {type: RandomGrayscale}, {type: RandomNoise, prob: 1}]}
