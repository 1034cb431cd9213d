# The FPN of segmentation_models.pytorch, on timm's ResNet50.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: SmpFPN
  backbone: {type: ResNet50, pretrained: "hf://timm/resnet50.a1_in1k"}

loss:
  coef: [1]

optimizer:
  _inherited_: false
  type: AdamW

lr_scheduler:
  learning_rate: 0.0005
