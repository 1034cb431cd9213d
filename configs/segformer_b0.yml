# SegFormer-B0: a small transformer.
# The data and the loss are those of the base file.
_base_: pspnet_resnet50_vd.yml

model:
  _inherited_: false
  type: SegFormer
  backbone:
    type: MixVisionTransformer_B0
    # It learns little without ImageNet weights, such as PaddleSeg's:
    # https://bj.bcebos.com/paddleseg/dygraph/backbone/mix_vision_transformer_b0.tar.gz
    pretrained: null
  embedding_dim: 256

loss:
  coef: [1]

optimizer: {_inherited_: false, type: AdamW, weight_decay: 0.01}
lr_scheduler: {learning_rate: 0.00006, power: 1}
