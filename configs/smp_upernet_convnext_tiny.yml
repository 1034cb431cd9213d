# The UPerNet of segmentation_models.pytorch, on timm's ConvNeXt.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: SmpUPerNet
  backbone: {type: ConvNeXt_tiny, pretrained: "hf://timm/convnext_tiny.fb_in22k"}

loss:
  coef: [1]

optimizer:
  _inherited_: false
  type: AdamW

lr_scheduler:
  learning_rate: 0.0002
