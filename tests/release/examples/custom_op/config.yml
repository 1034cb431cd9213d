# The demo job with the plugin's model and loss.
_base_: ../../configs/demo.yml
plugins: [build/libsmooth_abs.so]
iters: 200

model:
  _inherited_: false
  type: SquareplusNet
  backbone: {type: ResNet18_vd, output_stride: 8, base_channels: 16}

loss:
  types: [{type: CharbonnierLoss}]
  coef: [1]
