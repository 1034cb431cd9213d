# The Unet of segmentation_models.pytorch, on timm's MobileNetV3.
# The data and the recipe are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: SmpUnet
  backbone: {type: MobileNetV3_large_100, pretrained: "hf://timm/mobilenetv3_large_100.ra_in1k"}

loss:
  coef: [1]

optimizer:
  _inherited_: false
  type: AdamW

lr_scheduler:
  learning_rate: 0.0005
