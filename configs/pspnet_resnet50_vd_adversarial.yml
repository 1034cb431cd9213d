# The reference model with an eighth of the labels, and Hung et al.'s method at its published settings.
_base_: pspnet_resnet50_vd.yml
iters: 20000

model:
  backbone: {pretrained: "hf://timm/resnet50d.ra2_in1k"}

train_dataset: {train_path: train_eighth.txt}

semi_supervised:
  type: Adversarial
  unlabeled_dataset: {train_path: unlabeled.txt}  # A list or a folder. The rest is the training set's.
  optimizer: {type: Adam, beta2: 0.99}  # This and the schedule are the discriminator's.
  lr_scheduler: {type: PolynomialDecay, learning_rate: 1.0e-4}
  lambda_adv: 0.01
  lambda_semi_adv: 0.001
  lambda_semi: 0.1
  mask_T: 0.2
  semi_start: 5000
