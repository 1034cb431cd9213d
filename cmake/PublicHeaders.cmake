# Of what these declare, the calls that the manual names are promised to users: see docs/library.md.
set(DYSEG_PUBLIC_HEADERS
  framework/box.h framework/device.h framework/dtype.h framework/error.h framework/exact.h framework/gradcheck.h
  framework/launch.h framework/launch_detail.h framework/module.h framework/op.h framework/op_description.h
  framework/options.h framework/packet.h framework/plugin.h framework/portable.h framework/random.h framework/registry.h
  framework/scopes.h framework/shape.h framework/tensor.h framework/value.h framework/backend/cuda_stream.h
  framework/backend/launch.cuh
  ops/elementwise.h ops/fused.h ops/logits.h ops/loss.h ops/math.h ops/nn.h ops/ops.h ops/optimizer.h ops/shapes.h
  models/heads.h models/layers.h models/mobile.h models/model.h models/transformer.h
  data/labels.h
  engine/jobs.h engine/predictor.h engine/task.h)
