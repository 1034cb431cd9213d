_base_: camvid_eighth.yml

semi_supervised:
  type: Adversarial
  unlabeled_dataset: {train_path: unlabeled.txt}
  discriminator_channels: 16  # At 64 the discriminator would cost more than this small model.
