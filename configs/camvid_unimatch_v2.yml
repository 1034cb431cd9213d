# UniMatch V2 on an eighth of CamVid's labels. The teacher is saved as ema_best_model.
_base_: camvid_dinov2.yml
iters: 1000

train_dataset: {train_path: train_eighth.txt}

semi_supervised:
  type: WeakToStrong
  unlabeled_dataset: {train_path: unlabeled.txt}
  teacher_decay: 0.996
  strong_views: 2
  channel_dropout: true
  lambda_seg: 0.5
  lambda_semi: 0.5
  strong_transforms:
    - {type: RandomDistort, brightness_prob: 0.8, contrast_prob: 0.8, saturation_prob: 0.8, hue_prob: 0.8, hue_range: 64}
    - {type: RandomGrayscale, prob: 0.2}
    - {type: RandomBlur, prob: 0.5}
