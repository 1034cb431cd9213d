# SegNeXt-T: the best published score for its size.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: SegNeXt
  backbone: {type: MSCAN_T}
  decoder_cfg: {channels: 256, ham_channels: 256, ham_kwargs: {MD_R: 16}}

loss:
  coef: [1]

optimizer:
  _inherited_: false
  type: AdamW

lr_scheduler:
  learning_rate: 0.0005
